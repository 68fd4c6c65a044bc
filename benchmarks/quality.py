"""The default search beside ridge regression, SetFit, Trainer and AutoGluon: same splits, same minutes.

    python benchmarks/quality.py --semeval semeval-5way.zip --saf SAF2_0.zip --minutes 15

Each run stores its predictions in --folder, and a run that is stored is not repeated. Run it when idle.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import psutil

from gradetune.config.loading import parse_config
from gradetune.data.answers import Answer, by_split
from gradetune.data.sources import read_corpus
from gradetune.data.splits import unit_hash
from gradetune.evaluation.comparison import paired
from gradetune.evaluation.predictions import Predictions, on_scale
from gradetune.evaluation.scores import per_split
from gradetune.tuning.labels import described
from gradetune.tuning.study import Study
from gradetune.tuning.study_data import StudyData

OURS, PEERS = "gradetune", ("ridge", "setfit", "trainer", "autogluon")
AS_ENGLISH, PER_QUESTION = "as_english", "ridge_per_question"
"""More contenders: the default search as if the data were English, and a peer that needs no reference."""
SEEN, BARE = "+seen", "+bare"
"""After a data set's name: test only on seen questions, and then also drop the questions and references."""
COLUMNS = (
    "question_id",
    "split",
    "question",
    "reference_answer",
    "other_references",
    "student_answer",
    "grade",
)
MOST_TESTED_WHEN_CUT = 800
"""Of each test split. Otherwise grading the test answers would take most of a small study's time."""


def shuffled(answers: Sequence[Answer]) -> list[Answer]:
    return sorted(answers, key=lambda a: unit_hash("cut", a.question_key, a.id, a.student_answer))


def lines(answers: Iterable[Answer]) -> Iterator[str]:
    return (json.dumps({key: asdict(a)[key] for key in COLUMNS}) + "\n" for a in answers)


def written(answers: Iterable[Answer], folder: Path) -> Path:
    path = folder / "answers.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines(answers)), encoding="utf-8")
    return path


def keep_studies_in(folder: Path) -> None:
    """With their own MLflow store, apart from the user's."""
    os.environ["GRADETUNE_HOME"] = str(folder.resolve() / "home")
    os.environ.pop("MLFLOW_TRACKING_URI", None)


def write_data(source: str, corpus: str | None, size: int | None, folder: Path) -> None:
    answers, kept = read_corpus(source, parse_config({"data.corpus": corpus}).data).answers, list[Answer]()
    for split, own in by_split(answers).items():
        if split in ("test_uq", "test_ud") and "+" in folder.name:
            continue
        kept += shuffled(own)[: size if split == "train" else MOST_TESTED_WHEN_CUT] if size else own
    written(kept, folder)


def settings_for(path: Path) -> dict[str, str]:
    return (
        {"data.columns.question": "", "data.columns.reference_answer": ""} if BARE in path.parent.name else {}
    )


def study_data(path: Path) -> StudyData:
    return StudyData.read(parse_config({"data.source": str(path)} | settings_for(path)))


def run_peer(peer: str, data: Path, minutes: float, output: Path) -> None:
    import quality_peers

    read = study_data(data)
    output.write_text(json.dumps(getattr(quality_peers, peer)(read.training, read.test, minutes)))


def watched(command: list[str], output: Path) -> dict[str, float]:
    """The command's time, and the peak memory of all its processes, with shared pages counted once."""
    began, peak = time.monotonic(), 0
    with output.open("w") as file, psutil.Popen(command, stdout=file) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(True))))
            with suppress(psutil.TimeoutExpired):
                process.wait(min(0.1 + (time.monotonic() - began) / 10, 3))  # often, in case it is short
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.monotonic() - began, "peak_gib": peak / 2**30}


def measure(contender: str, data: Path, minutes: float, stored: Path) -> None:
    printed, raw = stored.with_suffix(".out"), stored.with_suffix(".raw")
    if contender not in (OURS, AS_ENGLISH):
        peer = ["--peer", contender, str(data), str(minutes), str(raw)]
        found = watched([sys.executable, __file__, *peer], printed) | json.loads(raw.read_text())
    else:
        name = f"{data.parent.name.replace('+', '-')}-{minutes:g}{'-english' * (contender == AS_ENGLISH)}"
        arguments = ["tune", "--data", str(data), "--name", name, "--minutes", str(minutes), "--json"]
        arguments += [f"{key}=" for key in settings_for(data)] + ["data.language=en"] * (
            contender == AS_ENGLISH
        )
        began = time.time()
        found = watched([sys.executable, "-m", "gradetune", *arguments], printed)
        found |= of_study(name, data, began)
    stored.write_text(json.dumps({"contender": contender, "minutes": minutes} | found))


def of_study(name: str, data: Path, began: float) -> dict[str, Any]:
    study, read = Study.latest(name, "tune", None), study_data(data)
    record = study.recorded_grades(study.winner())
    ends = {t.number: Path(str(study.trial_folder(t.number)), t.FILE).stat().st_mtime for t in study.trials()}
    return {
        "levels": on_scale(read.test, record.test, read.training.scale).levels.tolist(),
        "members": [described(study, member) for member in study.members(study.winner())],
        "answers_per_second": len(record.test) / record.seconds,
        "validation_curve": [
            (ends[t.number] - began, t.value) for t in study.trials() if t.value is not None
        ],
    }


def summarise(folder: Path) -> list[dict[str, Any]]:
    """A row for each stored run and test split, with a peer's paired difference from gradetune."""
    rows = []
    for data in sorted(folder.glob("*/answers.jsonl")):
        read, runs = (
            study_data(data),
            [json.loads(path.read_text()) for path in sorted(data.parent.glob("*.json"))],
        )
        scale = read.training.scale
        graded = [Predictions.at_levels(read.test, run["levels"], scale) for run in runs]
        ours = {
            run["minutes"]: own for run, own in zip(runs, graded, strict=True) if run["contender"] == OURS
        }
        for run, own in zip(runs, graded, strict=True):
            scores, rival = per_split(own), ours.get(run["minutes"]) if run["contender"] != OURS else None
            for (split, part), metric in product(
                own.splits(), ("qwk", "rmse") if scale.numeric else ["accuracy"]
            ):
                lead = paired(own[part], rival[part])["metrics"][metric] if rival else {}
                row = {
                    "data": data.parent.name,
                    "split": split,
                    "metric": metric,
                    "contender": run["contender"],
                }
                row |= {
                    "minutes": run["seconds"] / 60,
                    "peak_gib": run["peak_gib"],
                    "value": scores[split][metric],
                }
                row |= {"interval": scores[split]["intervals"][metric], "lead": lead.get("difference")}
                rows.append(row | {"lead_interval": lead.get("interval")})
    return rows


def show(rows: list[dict[str, Any]], page: Path) -> None:
    import plotly.express

    def figure(value: float | None, interval: list[float] | None) -> str:
        return (
            ""
            if value is None
            else f"{value:.3f}" + (" ({:.3f} to {:.3f})".format(*interval) if interval else "")
        )

    print("| data | split | metric | contender | minutes | GiB | score (95%) | gradetune minus it (95%) |")
    print("| --- " * 8 + "|")
    for r in sorted(rows, key=lambda r: (r["data"], r["split"], r["metric"])):
        cells = [
            r["data"],
            r["split"],
            r["metric"],
            r["contender"],
            f"{r['minutes']:.1f}",
            f"{r['peak_gib']:.1f}",
        ]
        cells += [figure(r["value"], r["interval"]), figure(r["lead"], r["lead_interval"])]
        print(f"| {' | '.join(cells)} |")
    points = [
        r | {"panel": f"{r['data']}, {r['split']}, {r['metric']}"}
        for r in sorted(rows, key=lambda r: r["minutes"])
    ]
    chart = plotly.express.line(
        points,
        "minutes",
        "value",
        color="contender",
        facet_col="panel",
        facet_col_wrap=4,
        markers=True,
        log_x=True,
    )
    chart.update_yaxes(matches=None, showticklabels=True).write_html(page)
    print(f"Quality against minutes: {page}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--semeval", help="SemEval's 5-way zip. Unset: the hub's copies.")
    parser.add_argument("--saf", help="SAF's zip, or any other data with test splits. Unset: left out.")
    parser.add_argument("--saf-german", help="The zip of SAF's German files, for `--data saf-german`.")
    parser.add_argument(
        "--data", nargs="*", default=["scientsbank", "beetle", "saf"], help=f"May end in {SEEN} or {BARE}."
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[0, 300], help="Training answers; 0 is all.")
    parser.add_argument("--minutes", nargs="+", type=float, default=[15])
    parser.add_argument(
        "--contenders", nargs="+", default=[OURS, *PEERS], choices=[OURS, *PEERS, AS_ENGLISH, PER_QUESTION]
    )
    parser.add_argument("--folder", type=Path, default=Path("build/quality"))
    options = parser.parse_args()
    keep_studies_in(options.folder)
    for name, size, minutes, contender in product(
        options.data, options.sizes, options.minutes, options.contenders
    ):
        corpus = name.partition("+")[0]
        source = {"saf": options.saf, "saf-german": options.saf_german}.get(corpus, options.semeval or corpus)
        data = options.folder / f"{name}-{size or 'whole'}" / "answers.jsonl"
        stored = data.with_name(f"{contender}-{minutes:g}.json")
        if source and not stored.exists():
            write_data(source, corpus if source == options.semeval else None, size, data.parent)
            measure(contender, data, minutes, stored)
    if rows := summarise(options.folder):
        show(rows, options.folder / "quality.html")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(sys.argv[2], Path(sys.argv[3]), float(sys.argv[4]), Path(sys.argv[5]))
    else:
        main()
