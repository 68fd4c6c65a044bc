"""A sweep's results, as its report shows them and `--json` prints them. Every choice rests on validation."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..cluster.worker import read_placement
from ..data.splits import shuffled
from ..evaluation.comparison import Paired, spread
from ..evaluation.metrics import METRICS, Floats, compute, sign
from ..evaluation.predictions import Predictions
from ..members import LEARNERS
from ..modeling.calibration import decide, probabilities
from ..training.records import Trial, read_training_data
from ..training.stacking import folds
from ..training.validation import Validation
from ..tuning.candidates import OutOfFold
from ..tuning.study import Study, read_test_answers
from .ledger import DeviceHours, Ledger
from .recommendation import GRADED, by_size, cost_order, merit, recommend, smallest_within_noise
from .record import Run, Sweep

REGISTERED, FOLDED = "registered.json", "cross_validation"
Row = dict[str, Any]
Tallies = dict[str, Floats]
"""By split, or by `split.slice`: [questions, sums]."""


class _FinishedRun(NamedTuple):
    tallies: Tallies
    training: DeviceHours
    """Of its optimizer steps or its fits alone, which no start-up or neighbour's wait inflates."""
    grading: DeviceHours
    """Of `GRADED` answers."""


class _ScoredAnswers:
    """One data set's validation and test answers, in the parts that are reported."""

    def __init__(self, sweep: Sweep, label: str) -> None:
        self._sweep, folder = sweep, sweep.data_folder(label)
        self._data, test = read_training_data(folder), read_test_answers(folder)
        most = (
            min(cell.config.stack.answers for cell in sweep.cells) if sweep.description.settings.folds else 0
        )
        self._test, self._folded = test, shuffled(self._data.train)[:most]
        self._answers = [*self._data.validation, *test, *self._folded]
        graded = Predictions.at_levels(self._answers, [0] * len(self._answers), self._data.scale)
        search = next(cell for cell in sweep.cells if cell.data == label).config.search
        held_out = Validation(self._data, search).parts
        parts = {name: np.pad(rows, (0, len(test) + len(self._folded))) for name, rows in held_out.items()}
        parts[FOLDED] = np.arange(len(graded)) >= len(graded) - len(self._folded)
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

    def finished(self, run: Run, fold_runs: Sequence[Run]) -> _FinishedRun:
        study, members = self._members(run)
        validation, record = study.selection(members[0]).fit.predictions, study.recorded_grades(members[0])
        assert record
        levels = np.array(
            [*validation, *self._tested(run), *self._out_of_fold(run, fold_runs)], dtype=np.intp
        )
        tallies = {
            name: part.truth.tally(levels[rows], part.questions) for name, (rows, part) in self._parts.items()
        }
        each = sum(member.grading_seconds or 0 for member in members)
        seconds = sum(epoch.seconds for member in members for epoch in member.epochs)
        if LEARNERS[members[0].member].cross_validates:  # another run may have filled the feature store
            seconds = max(seconds, each * (len(self._data.train) + len(self._data.validation)))
        each = record.seconds / len(self._test) if self._test else each
        held = read_placement(study.trial_folder(members[0].number))

        def on(workers: Sequence[Row], seconds: float) -> DeviceHours:
            return DeviceHours(
                *(seconds / 3600 * sum(one[kind] for one in workers) for kind in ("gpus", "cpus"))
            )

        return _FinishedRun(tallies, on(held, seconds), on(held[:1], each * GRADED))

    def _members(self, run: Run) -> tuple[Study, list[Trial]]:
        study = self._sweep.study(run)
        winner = study.winner() if study else None
        assert study and winner
        return study, study.members(winner)

    def _tested(self, run: Run) -> list[int]:
        study, members = self._members(run)
        record, test = study.recorded_grades(members[0]), read_test_answers(study.folder)
        assert record
        return Predictions.of(test, record.test, self._data.scale).given.levels.tolist() if test else []

    def _out_of_fold(self, run: Run, fold_runs: Sequence[Run]) -> list[int]:
        """The first training answers' levels, from graders that saw only other answers to their question."""
        if not self._folded:
            return []
        if fold_runs:
            dealt, levels = folds(shuffled(self._data.train), 0)[0], np.zeros(len(self._data.train), np.intp)
            for one in fold_runs:
                levels[dealt == one.fold] = self._tested(one)
        else:
            study, members = self._members(run)
            logits = OutOfFold.of(
                study.job(members[0]), [*map(study.candidate, members)], study.held_out
            ).logits
            cut_points = study.selection(members[0]).fit.cut_points
            levels = decide(probabilities(logits[::2], 1.0), self._data.scale.positions, cut_points)
        return levels[: len(self._folded)].tolist()


def summarise(sweep: Sweep) -> dict[str, Any]:
    """Of the runs that have finished so far."""
    about, ledger, registered = sweep.description, Ledger(sweep), sweep.folder.read(REGISTERED) or {}
    costs, results = ledger.costs(), _Results(sweep)
    runs = [_run(sweep, run, costs.get(run.key, DeviceHours())) for run in sweep.runs()]
    states, total = {run["state"] for run in runs}, ledger.total()
    cells = [results.cell(number) for number in range(len(sweep.cells))]
    cost = "gpu_hours" if any(cell["training"]["gpu_hours"] for cell in cells) else "cpu_hours"
    winners, choices = [], list[Row]()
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
        if sizes := by_size(scored, results.metric):
            choice = smallest_within_noise(sizes, results.metric, results.difference)
            own = recommend(sizes, choice, results.metric, results.difference, about.settings.gpu_hour_price)
            choices.append({"data": data, "recommendation": own} | choice)
    # With several data sets, it is the size that the most demanding one needs.
    recommendation = max(
        (one["recommendation"] for one in choices),
        default=None,
        key=lambda one: cost_order(cells[one["cell"]]),
    )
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
        "recommendation": recommendation,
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
        "fold": run.fold,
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


def _mean(costs: Sequence[DeviceHours]) -> Row:
    return dict(
        zip(DeviceHours._fields, np.mean(costs, axis=0).tolist() if costs else (None, None), strict=True)
    )


def _labels(sweep: Sweep, number: int) -> Row:
    return {"cell": number, **sweep.cells[number].labels}


class _Results:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, search = sweep, sweep.cells[0].config.search
        self.metric: str = search.metric
        self.split = FOLDED if sweep.description.settings.folds else search.validation_part
        self.answers = {label: _ScoredAnswers(sweep, label) for label in sweep.description.fingerprints}
        self.finished = [self._finished(number) for number in range(len(sweep.cells))]

    def _finished(self, number: int) -> dict[int, _FinishedRun]:
        """By seed, once all of that seed's folds have ended too."""
        found = {}
        for seed, alike in groupby(self.sweep.runs(number), lambda run: run.seed):
            runs = list(alike)
            if seed is not None and all(self.sweep.state(run) == "complete" for run in runs):
                found[seed] = self.answers[self.sweep.cells[number].data].finished(runs[0], runs[1:])
        return found

    def cell(self, number: int) -> Row:
        cell, runs = self.sweep.cells[number], self.finished[number]
        scores = {}
        for split in self.answers[cell.data].sizes if runs else ():
            totals = np.array([run.tallies[split].sum(0) for run in runs.values()])
            scores[split] = {metric: spread(compute(metric, totals)) for metric in METRICS}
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
            "training": _mean([run.training for run in runs.values()]),
            "grading": _mean([run.grading for run in runs.values()]),
            "varied": cell.varied,
            "is_cpu_stack": cell.is_cpu_stack,
            "pareto": {"parameters": False, "cost": False},
        }

    def paired(self, first: int, second: int, split: str) -> Paired | None:
        cells, sides = (self.sweep.cells[first], self.sweep.cells[second]), []
        for cell, own in zip(cells, (self.finished[first], self.finished[second]), strict=True):
            one_for_all = {
                seed: run for seed in self.sweep.description.settings.seeds for run in own.values()
            }
            sides.append(one_for_all if cell.is_cpu_stack else own)
        if not (seeds := [seed for seed in sides[0] if seed in sides[1]]):
            return None
        one, other = (np.array([side[seed].tallies[split] for seed in seeds]) for side in sides)
        seeded = any(cell.config.method == "diffcl" or cell.config.head.trials for cell in cells)
        return Paired(one, other, self.answers[cells[0].data].sizes[split], seeded)

    def difference(self, first: Row, second: Row) -> Row | None:
        pair = self.paired(first["cell"], second["cell"], self.split)
        return pair.difference(self.metric) if pair else None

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
        return merit(cell, self.metric)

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
