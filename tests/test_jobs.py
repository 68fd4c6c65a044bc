import os
import subprocess
import sys

import pytest

from studies import ROOT


@pytest.mark.parametrize("job", sorted((ROOT / "jobs").glob("*.py")), ids=lambda path: path.name)
def test_a_job_runs_by_its_own_name_and_takes_its_commands_arguments(job):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    done = subprocess.run([job, "--help"], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0 and "KEY=VALUE" in done.stdout, done.stderr
