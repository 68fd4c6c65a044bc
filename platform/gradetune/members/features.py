"""The user's own numeric columns, `data.features`, under a logistic regression."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..config.loading import Settings
from ..config.schema import Config
from ..data.answers import Answer
from ..data.splits import TrainingData, shuffled
from ..errors import InputError
from ..evaluation.metrics import Labels
from ..modeling.arrays import StoredArrays
from ..modeling.batch import Array, Batch
from ..modeling.calibration import FEWEST_ANSWERS
from ..modeling.outputs import Outputs
from ..training.records import Job
from ..training.stacking import fit_layer, folds, out_of_fold
from ..training.trial_data import TrialData
from .base import Cost, DataSize, Epochs, FitData, Learner, Logits, Member, MemberSpec, Refit, Speeds
from .cross_validation import cross_validated_trial

if TYPE_CHECKING:
    from ..training.engine import StartEngine

_FILE = "features.safetensors"
_FEWEST_MISTAKES = 0.03
"""Of those that the commonest grade makes. A second person who grades the same answers makes far more."""
_LEAST_UNEXPLAINED = 0.001


def _values(answers: Sequence[Answer], columns: Sequence[str]) -> Array:
    """[answers, columns]. A made-up answer's are NaN."""
    rows = [[np.nan if a.features is None else a.features[column] for column in columns] for a in answers]
    return np.array(rows, float).reshape(len(answers), len(columns))


def require_columns(answers: Sequence[Answer], columns: Sequence[str]) -> None:
    for answer in answers:
        for column in columns if answer.features is not None else ():
            value = (answer.features or {}).get(column)
            if not (isinstance(value, int | float | np.number) and np.isfinite(value)):
                raise InputError(
                    f"{answer.origin or 'An answer'}: no number for {column}, which is among the grader's "
                    f"data.features. Give each answer a column or a field for each of {', '.join(columns)}."
                )


@dataclass(frozen=True)
class Regression(StoredArrays):
    weights: Array
    """[columns + 1, levels], with the bias last."""
    bounds: Array
    """Each column's lowest, mean and highest value in training."""

    def logits(self, values: Array) -> Array:
        """A value beyond those of training counts as the nearest, and a missing one as the mean."""
        low, mean, high = self.bounds
        return np.where(np.isnan(values), mean, values).clip(low, high) @ self.weights[:-1] + self.weights[-1]


@dataclass(frozen=True)
class FeaturesMember(Member):
    columns: tuple[str, ...]
    regression: Regression

    def logits(self, batch: Batch) -> Logits:
        return Logits(self.regression.logits(_values(batch.answers, self.columns)).astype(np.float32))


class FeaturesSpec(MemberSpec):
    FILES: ClassVar[tuple[str, ...]] = (_FILE,)
    kind: str = "features"

    def load(self, folder: Path, kept: Outputs | None = None) -> FeaturesMember:
        return FeaturesMember(self.columns, Regression.load(folder / _FILE))


class FeaturesLearner(Learner):
    kind, spec, cross_validates = "features", FeaturesSpec, True

    def trials(self, config: Config, speeds: Speeds) -> list[Settings]:
        return [{}] if config.data.features else []

    def label(self, config: Config) -> str:
        return f"columns {', '.join(config.data.features)}"

    def estimate(self, config: Config, size: DataSize, speeds: Speeds) -> Cost:
        return Cost(fitting=0.0005 * size.answers)

    def check(self, config: Config, data: TrainingData) -> None:
        if not (columns := config.data.features):
            return
        answers = data.merged().train
        require_columns(answers, columns)
        if len(answers) >= FEWEST_ANSWERS and (reason := _leak(columns, answers, data)):
            raise InputError(
                f"data.features: {reason}, so it gives the grade away. A new answer has no such number "
                "before it is graded, and the grader's scores would be false. Take it out of data.features."
            )

    def fit(self, job: Job, start_engine: "StartEngine") -> Epochs:
        began, read = time.monotonic(), TrialData.of(job)
        train, validation = read.batch(shuffled(read.data.train)), read.batch(read.data.validation)
        spec, data = (
            FeaturesSpec(columns=job.config.data.features),
            FitData(job.config, read.data.scale, train, train[:0]),
        )
        yield cross_validated_trial(job, self, spec, data, validation, began), True

    def refit(self, spec: FeaturesSpec, folder: Path, data: FitData) -> Refit:
        answers = data.batch.answers
        values, levels = _values(answers, spec.columns), Labels.of(answers, data.scale).levels

        def fit(rows: np.ndarray) -> Regression:
            own = values[rows]
            return Regression(
                fit_layer(own, 0, levels[rows], data.scale), np.array([own.min(0), own.mean(0), own.max(0)])
            )

        fit(np.arange(len(answers))).save(folder / _FILE)
        known, new = (
            out_of_fold(fold, len(data.scale), lambda rest, held: fit(rest).logits(values[held]))
            for fold in folds(answers, data.seed)
        )
        return Refit(known, new)


def _leak(columns: Sequence[str], answers: Sequence[Answer], data: TrainingData) -> str | None:
    """How the columns tell the grade, if they do: one of them by its thresholds, or all by a weighted sum."""
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    truth, values = Labels.of(answers, data.scale), _values(answers, columns)
    units, parts = np.array([*map(data.scale.unit, answers)]), KFold(10, shuffle=True, random_state=0)
    if not (mistakes := len(answers) - np.bincount(truth.levels).max()):
        return None
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(data.scale), random_state=0)
    for column, own in zip(columns, values.T, strict=True):
        for shown in (own, own / units):  # it may be in points, where the grades are shares of a maximum
            wrong = (cross_val_predict(tree, shown[:, None], truth.levels, cv=parts) != truth.levels).sum()
            if wrong <= _FEWEST_MISTAKES * mistakes:
                return f"{column} alone tells the grade of {len(answers) - wrong} of {len(answers)} answers"
    for grades in (truth.values, truth.values * units):
        errors = cross_val_predict(LinearRegression(), values, grades, cv=parts) - grades
        if (errors**2).mean() < _LEAST_UNEXPLAINED * grades.var():
            return f"a weighted sum of {', '.join(columns)} equals the grade"
    return None
