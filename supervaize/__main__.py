from supervaize.cli import main

main()
