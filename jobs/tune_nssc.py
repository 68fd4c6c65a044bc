#!/usr/bin/env python3
"""Search NSSC as a grader of its own, and register the best. Takes the arguments of `gradetune tune`."""

import sys
from pathlib import Path

# With --working-dir, the submitted code runs, whatever the cluster has installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from gradetune.cli.app import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:], "method=nssc"])
