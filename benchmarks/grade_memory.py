"""Peak memory and time of `gradetune grade nssc` and `gradetune tag`, on 10,000 and 100,000 answers.

    python benchmarks/grade_memory.py [KEY=VALUE...]

Each run is a process of its own, CSV to CSV. The answers are the sample's, each made distinct by a number.
"""

import csv
import json
import os
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from gradetune.data.sources import read_sample


def write_answers(path: Path, count: int) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "reference_answer", "student_answer"])
        for number, a in zip(range(count), cycle(read_sample().answers)):
            writer.writerow([a.question, a.reference_answer, f"{a.student_answer} {number}"])


def measure(*arguments: str) -> dict[str, float]:
    start = time.monotonic()
    child = os.posix_spawn(sys.executable, [sys.executable, "-m", "gradetune", *arguments], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(f"gradetune {' '.join(arguments)} failed.")
    return {
        "peak_mib": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        "seconds": round(time.monotonic() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for count in (10_000, 100_000):
            write_answers(answers := Path(scratch, "answers.csv"), count)
            for command in (["tag"], ["grade", "nssc"]):
                figures = measure(*command, str(answers), "-o", f"{scratch}/out.csv", *sys.argv[1:])
                print(json.dumps({"command": command[0], "answers": count} | figures), flush=True)
