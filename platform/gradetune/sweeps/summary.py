"""A sweep's results, as its report shows them and `--json` prints them. Every choice rests on validation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..cluster.worker import read_placement
from ..evaluation.comparison import Paired, spread, verdict
from ..evaluation.metrics import METRICS, Floats, compute, sign
from ..evaluation.predictions import Predictions
from ..training.records import read_training_data
from ..training.validation import Validation
from ..tuning.study import read_test_answers
from .ledger import DeviceHours, Ledger
from .record import Run, Sweep

REGISTERED = "registered.json"
Row = dict[str, Any]
Tallies = dict[str, Floats]
"""By split, or by `split.slice`: [questions, sums]."""


class _FinishedRun(NamedTuple):
    tallies: Tallies
    training: DeviceHours
    """Of its optimizer steps alone, which no start-up or neighbour's wait inflates."""


class _ScoredAnswers:
    """One data set's validation and test answers, in the parts that are reported."""

    def __init__(self, sweep: Sweep, label: str) -> None:
        self._sweep, folder = sweep, sweep.data_folder(label)
        self._data, test = read_training_data(folder), read_test_answers(folder)
        self._answers = [*self._data.validation, *test]
        graded = Predictions.at_levels(self._answers, [0] * len(self._answers), self._data.scale)
        search = next(cell for cell in sweep.cells if cell.data == label).config.search
        held_out = Validation(self._data, search).parts
        parts = {name: np.pad(rows, (0, len(test))) for name, rows in held_out.items()}
        for split, rows in graded.splits():
            if split.startswith("test"):
                own = np.isin(np.arange(len(graded)), rows)
                parts[split] = own
                parts |= {f"{split}.{name}": own & inside for name, inside in graded.slices.items()}
        self._parts = {name: (rows, graded[rows]) for name, rows in parts.items() if rows.any()}
        self.sizes = {
            name: np.bincount(part.questions).astype(float) for name, (_, part) in self._parts.items()
        }
        """How many answers each question of a part has."""

    def finished(self, run: Run) -> _FinishedRun:
        study = self._sweep.study(run)
        winner = study.winner() if study else None
        assert study and winner and winner.best
        folder = study.trial_folder(winner.number)
        record, test = study.recorded_grades(winner), self._answers[len(self._data.validation) :]
        assert record is not None
        tested = Predictions.of(test, record.test, self._data.scale).given.levels.tolist() if test else []
        levels = np.array([*study.selection(winner).fit.predictions, *tested], dtype=np.intp)
        tallies = {
            name: part.truth.tally(levels[rows], part.questions) for name, (rows, part) in self._parts.items()
        }
        hours = sum(epoch.seconds for epoch in winner.epochs) / 3600
        held = read_placement(folder)
        return _FinishedRun(
            tallies, DeviceHours(hours * sum(w["gpus"] for w in held), hours * sum(w["cpus"] for w in held))
        )


def summarise(sweep: Sweep) -> dict[str, Any]:
    """Of the runs that have finished so far."""
    about, ledger, registered = sweep.description, Ledger(sweep), sweep.folder.read(REGISTERED) or {}
    costs, results = ledger.costs(), _Results(sweep)
    runs = [_run(sweep, run, costs.get(run.key, DeviceHours())) for run in sweep.runs()]
    states, total = {run["state"] for run in runs}, ledger.total()
    cells = [results.cell(number) for number in range(len(sweep.cells))]
    cost = "gpu_hours" if any(cell["training"]["gpu_hours"] for cell in cells) else "cpu_hours"
    winners, choices = [], []
    for data in about.fingerprints:
        scored = [cell for cell in cells if cell["data"] == data and cell["value"] is not None]
        for cell in scored:
            cell["pareto"] = {
                "parameters": results.undominated(cell, scored, lambda one: one["parameters"]),
                "cost": results.undominated(cell, scored, lambda one: one["training"][cost]),
            }
        for model in dict.fromkeys(cell["model"] for cell in scored):
            winner = results.winner([cell for cell in scored if cell["model"] == model])
            winners.append(winner | {"model_uri": registered.get(Run(winner["cell"], winner["seed"]).key)})
        if scored:
            choices.append({"data": data} | results.smallest_within_noise(scored))
    return {
        "format": about.format,
        "name": about.name,
        "id": about.id,
        "folder": str(sweep.folder),
        "state": "complete" if states == {"complete"} else "failed" if "failed" in states else "unfinished",
        "metric": results.metric,
        "chosen_on": results.split,
        "cost": cost,
        "seeds": list(about.settings.seeds),
        **total._asdict(),
        "budget_gpu_hours": about.settings.gpu_hours,
        "splits": {
            data: {name: {"answers": int(n.sum()), "questions": len(n)} for name, n in answers.sizes.items()}
            for data, answers in results.answers.items()
        },
        "cells": cells,
        "effects": results.effects(),
        "winners": winners,
        "choices": choices,
        "runs": runs,
        "published": about.settings.published and about.settings.published.model_dump(mode="json"),
    }


def _run(sweep: Sweep, run: Run, cost: DeviceHours) -> Row:
    cell, study = sweep.cells[run.cell], sweep.study(run)
    trials, winner = (study.trials(), study.winner()) if study else ([], None)
    shown = winner or next(iter(trials), None)
    return {
        **_labels(sweep, run.cell),
        "seed": run.seed,
        "kind": "search" if run.seed is None else "train",
        "state": sweep.state(run),
        "reason": sweep.failure(run),
        "trials": len(trials),
        "metric": cell.config.search.metric,
        "value": winner and winner.value,
        "started_from": study and study.description.start,
        "workers": read_placement(study.trial_folder(shown.number)) if study and shown else [],
        **cost._asdict(),
    }


def _labels(sweep: Sweep, number: int) -> Row:
    return {"cell": number, **sweep.cells[number].labels}


class _Results:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, search = sweep, sweep.cells[0].config.search
        self.metric: str = search.metric
        self.split = "validation" if search.validation == "both" else f"validation_{search.validation}"
        self.answers = {label: _ScoredAnswers(sweep, label) for label in sweep.description.fingerprints}
        self.finished: list[dict[int, _FinishedRun]] = [
            {
                run.seed: self.answers[cell.data].finished(run)
                for run in sweep.runs(number)
                if run.seed is not None and sweep.state(run) == "complete"
            }
            for number, cell in enumerate(sweep.cells)
        ]

    def cell(self, number: int) -> Row:
        cell, runs = self.sweep.cells[number], self.finished[number]
        scores = {}
        for split in self.answers[cell.data].sizes if runs else ():
            totals = np.array([run.tallies[split].sum(0) for run in runs.values()])
            scores[split] = {metric: spread(compute(metric, totals)) for metric in METRICS}
        training = np.mean([run.training for run in runs.values()], axis=0).tolist() if runs else (None, None)
        best = self.sweep.best_settings(number)
        name = str((best or {}).get("model.name", cell.config.model.name))
        return {
            **_labels(self.sweep, number),
            "name": name,
            "method": cell.config.method,
            "parameters": cell.parameters[name],
            "best_params": best,
            "seeds": list(runs),
            "value": scores[self.split][self.metric]["mean"] if self.split in scores else None,
            "scores": scores,
            "training": dict(zip(DeviceHours._fields, training, strict=True)),
            "pareto": {"parameters": False, "cost": False},
        }

    def paired(self, first: int, second: int, split: str) -> Paired | None:
        seeds = [seed for seed in self.finished[first] if seed in self.finished[second]]
        if not seeds:
            return None
        one, other = (
            np.array([self.finished[c][seed].tallies[split] for seed in seeds]) for c in (first, second)
        )
        cells = self.sweep.cells[first], self.sweep.cells[second]
        seeded = any(cell.config.method == "diffcl" for cell in cells)
        return Paired(one, other, self.answers[cells[0].data].sizes[split], seeded)

    def effects(self) -> list[Row]:
        """Each variant minus the first, on the same model and data."""
        effects, firsts = [], dict[tuple[str, str], int]()
        for number, cell in enumerate(self.sweep.cells):
            first, splits = firsts.setdefault((cell.model, cell.data), number), {}
            for split in self.answers[cell.data].sizes if first != number else ():
                if pair := self.paired(first, number, split):
                    splits[split] = {metric: pair.difference(metric) for metric in METRICS}
            if splits:
                against = {"against": self.sweep.cells[first].variant, "splits": splits}
                effects.append(_labels(self.sweep, number) | against)
        return effects

    def merit(self, cell: Row) -> float:
        return float(round(sign(self.metric) * cell["value"], 12))

    def undominated(self, cell: Row, cells: Sequence[Row], cost: Callable[[Row], float]) -> bool:
        own = self.merit(cell), -cost(cell)
        others = [(self.merit(other), -cost(other)) for other in cells]
        return not any(other != own and other[0] >= own[0] and other[1] >= own[1] for other in others)

    def winner(self, cells: Sequence[Row]) -> Row:
        """The variant with the best mean, and of its seeds the best."""
        cell = max(cells, key=self.merit)
        values = dict(zip(cell["seeds"], cell["scores"][self.split][self.metric]["values"], strict=True))
        seed = max(values, key=lambda seed: round(sign(self.metric) * values[seed], 12))
        return _labels(self.sweep, cell["cell"]) | {"seed": seed, "value": values[seed]}

    def smallest_within_noise(self, cells: Sequence[Row]) -> Row:
        """Each size is represented by its best variant. Where noise cannot be told, no size is named."""
        by_size = sorted(cells, key=lambda cell: (cell["parameters"], -self.merit(cell)))
        sizes = list({cell["parameters"]: cell for cell in reversed(by_size)}.values())[::-1]
        best = max(sizes, key=self.merit)
        gaps, smallest, certain = [], None, True
        for cell in sizes[: sizes.index(best)]:
            pair = self.paired(best["cell"], cell["cell"], self.split)
            gap = pair.difference(self.metric) if pair else {"question_interval": None, "interval": None}
            # With one seed, the questions' noise is all that is known. The seeds' could only add to it.
            found = verdict(gap["interval"] or gap["question_interval"], self.metric)
            gaps.append({"cell": cell["cell"], "difference": None, **gap, "verdict": found})
            if smallest is None and found != "worse":
                smallest, certain = cell, found != "unknown"
        return {
            "best": best["cell"],
            "smallest": (smallest or best)["cell"] if certain else None,
            "gaps": gaps,
        }
