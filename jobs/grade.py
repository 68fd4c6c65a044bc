#!/usr/bin/env python3
"""Grade a large file on a cluster, with Ray Data. Takes the arguments of `gradetune grade`."""

import sys
from pathlib import Path

# With --working-dir, the submitted code runs, whatever the cluster has installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from gradetune.cli.app import main

if __name__ == "__main__":
    main(["grade", "--cluster", *sys.argv[1:]])
