#!/usr/bin/env python
from supervaize.cli import main

if __name__ == "__main__":
    main()
