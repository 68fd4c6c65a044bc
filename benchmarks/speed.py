"""Training and grading speed of gradetune and of the usual recipe, in turn. Run it on an idle machine."""

import argparse
import json
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from gradetune.config.schema import SMALL_ENCODER

SHARED = {"model.shared_prefix": True, "train.group_size": 8}
TRAINERS = {"trainer-padded": {}, "trainer-grouped": {}}
CONTESTS: dict[str, tuple[str, str, dict[str, dict[str, Any]]]] = {
    "train-causal": ("train", "causal", TRAINERS | {"gradetune": SHARED}),
    "grade-causal": ("grade", "causal", {"pipeline": {}, "gradetune": {}}),
    "train-encoder": ("train", "encoder", TRAINERS | {"gradetune-full": {}, "gradetune-shared": SHARED}),
}


def measure(*arguments: Any) -> dict[str, Any]:
    import contenders

    return contenders.measure(*arguments)


def run(options: argparse.Namespace, corpus: str, contest: str) -> list[dict[str, Any]]:
    task, kind, entrants = CONTESTS[contest]
    common = {
        "data.source": options.data or corpus,
        "data.corpus": corpus,
        "model.name": getattr(options, kind),
    }
    size = options.questions if task == "grade" else options.steps * (2 if kind == "encoder" else 1)
    repeats: dict[str, list[dict[str, Any]]] = {name: [] for name in entrants}
    for _ in range(options.repeats):
        for name, settings in entrants.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                repeats[name].append(process.submit(measure, task, name, common | settings, size).result())
    peers_grades = next(iter(repeats.values()))[0].get("grades", [])
    return [
        {
            "corpus": corpus,
            "contest": contest,
            "contender": name,
            "model": common["model.name"],
            "answers": runs[0]["answers"],
            "tokens_per_answer": runs[0]["tokens"] / runs[0]["answers"],
            "answers_per_second": [one["answers"] / one["seconds"] for one in runs],
            "peak_gib": max(one["peak_gib"] for one in runs),
            "share_of_matmul_peak": median(one["share_of_matmul_peak"] for one in runs),
            "distinct_grades": len(set(runs[0].get("grades", []))),
            "other_grades": sum(a != b for a, b in zip(runs[0].get("grades", []), peers_grades, strict=True)),
        }
        for name, runs in repeats.items()
    ]


def line(row: dict[str, Any], peer: dict[str, Any]) -> str:
    rates = row["answers_per_second"]
    cells = [
        *(row[key] for key in ("corpus", "contest", "contender")),
        f"{median(rates):.3g} ({min(rates):.3g} to {max(rates):.3g})",
        f"{median(rates) / median(peer['answers_per_second']):.2f}",
        f"{row['tokens_per_answer']:.0f}",
        f"{row['peak_gib']:.1f}",
        f"{row['share_of_matmul_peak']:.0%}",
        f"{row['other_grades']} of {row['answers']}" if row["distinct_grades"] else "",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="SemEval's zip. Default: each corpus from the hub.")
    parser.add_argument("--corpora", nargs="+", default=["scientsbank", "beetle"])
    parser.add_argument("--contests", nargs="+", default=list(CONTESTS), choices=CONTESTS)
    parser.add_argument(
        "--causal", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="On a GPU, try Qwen/Qwen3-0.6B."
    )
    parser.add_argument("--encoder", default=SMALL_ENCODER)
    parser.add_argument("--steps", type=int, default=3, help="Timed steps; twice as many for the encoder.")
    parser.add_argument("--questions", type=int, default=3, help="Whole questions to grade.")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--output", type=Path, default=Path("build/speed.json"))
    options = parser.parse_args()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    print(
        "| corpus | contest | contender | answers/s | times the first "
        "| tokens/answer | peak GiB | of matmul peak | other grades |"
    )
    print("| --- " * 9 + "|")
    results: list[dict[str, Any]] = []
    for corpus in options.corpora:
        for contest in options.contests:
            rows = run(options, corpus, contest)
            results += rows
            print("\n".join(line(row, rows[0]) for row in rows), flush=True)
            machine = {"platform": platform.platform(), "cpus": os.cpu_count()}
            options.output.write_text(json.dumps({"machine": machine, "results": results}, indent=1))
