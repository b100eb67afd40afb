from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
# Stands in a dump for the address of the test's own receiver.
RECEIVER = "http://receiver.invalid"
