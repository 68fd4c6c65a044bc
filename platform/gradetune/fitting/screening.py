"""Scoring many heads at once on the same folds, by what each adds to the stack's out-of-fold logits."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..config.loading import Settings, with_overrides
from ..config.schema import Config
from ..data.splits import unit_hash
from ..evaluation.effects import KINDS, Units
from ..evaluation.metrics import Floats, Labels, compute
from ..members.cross_validation import read_out_of_fold
from ..members.head import HeadSpec, fit_heads
from ..modeling.batch import Array
from ..modeling.calibration import fit_temperature, nll
from ..modeling.head import Projection
from ..storage import Folder
from ..training.encoding import read_encoded
from ..training.records import Job, Screening
from ..training.stacking import dealt_as, folds
from ..training.stop_signal import has_stop_signal
from ..training.validation import FOLDS
from .selection import HeldOutAnswers, fit_weights

MEMBERS = "head", "blend"
"""What a tally has scores of: the head alone, and its blend with the stack."""
_TALLY = "tally.json"
_PRUNING_FOLDS, _PRUNED_SHARE = 3, 0.25
Rows = NDArray[np.bool_]


class Bench:
    """A stack's encoded training answers. Each stands with its question known, and then with it new."""

    def __init__(self, base: Job) -> None:
        read, self.scale = read_encoded(base), base.data().scale
        made_up, self._sources = read.trained_against(base.config.defence)
        real = read.train[: read.train.encoded]
        self._batch = made_up + real
        self._inputs = Projection.of(self._batch.encoding)(self._batch.encoding)
        self._levels = Labels.of(self._batch.answers, self.scale).levels
        twice, is_new = [*real.answers] * 2, [False] * len(real) + [True] * len(real)
        self.held_out = HeldOutAnswers.of(twice, is_new, self.scale, base.config.search.validation)
        self.truth, self.units = Labels.of(twice, self.scale), Units.of(twice, is_new)
        self._has_a_say = ~np.array(is_new) | real.has_references
        if not self._has_a_say.all():
            self.units = self.units._replace(kinds=KINDS[:1])
        self._stack = np.concatenate(read_out_of_fold(base.folder) or ())

    def folds(self, seed: int) -> NDArray[np.intp]:
        """[known and new, answers]. A fit leaves out a fold of questions and a fold of the others' answers.

        So five fits do the work of ten, each on three fifths of the answers.
        """
        _, by_question = folds(self._batch.answers, seed, self._sources)
        texts = dealt_as(self._batch.answers, self._sources)
        shifts = [1 + int((FOLDS - 1) * unit_hash(f"fold {seed}", *text)) for text in texts]
        return np.array([(by_question + shifts) % FOLDS, by_question])

    def cross_validate(
        self,
        specs: Sequence[HeadSpec],
        seed: int,
        going_on: Callable[[int, Array, Rows], list[int]] | None = None,
    ) -> Array:
        """[heads, held-out answers, levels]. After each fold, `going_on` says which heads get the next."""
        of_fold, first, alive = self.folds(seed), len(self._sources), list(range(len(specs)))
        by_thresholds = {spec.thresholds: spec for spec in specs}
        known_tags = {key: spec.tags(self._batch) for key, spec in by_thresholds.items()}
        tags, real_folds = (
            np.array([known_tags[spec.thresholds] for spec in specs]),
            of_fold[:, first:].ravel(),
        )
        logits = np.zeros((len(specs), len(real_folds), len(self.scale)), np.float32)
        for fold in range(FOLDS):
            rest, held = (of_fold != fold).all(0), np.flatnonzero(real_folds == fold)
            own, rows = [specs[n] for n in alive], first + held % (len(real_folds) // 2)
            if own and rest.any():
                seeded = FOLDS * seed + fold
                heads = fit_heads(
                    own, self._inputs[rest], tags[alive][:, rest], self._levels[rest], self.scale, seeded
                )
                with threadpool_limits(1, "blas"):  # its idle threads would spin while torch works
                    for n, head in zip(alive, heads, strict=True):
                        logits[n, held] = (
                            head.logits(self._inputs[rows], tags[n, rows]) * self._has_a_say[held, None]
                        )
                    alive = going_on(fold, logits, real_folds <= fold) if going_on else alive
        return logits

    def blended(self, logits: Array, rows: Rows) -> Array:
        both, is_new = np.array([self._stack[rows], logits[rows]], float), self.held_out.is_new[rows]
        return np.einsum("am,mak->ak", fit_weights(both, self.held_out.levels[rows], is_new)[is_new], both)

    def tally(self, logits: Array, blended: Array | None = None) -> Floats:
        """The `Units.tally` of each of `MEMBERS`."""
        levels, alone = self.held_out.levels, logits.astype(float)
        for rows in (self.held_out.is_new == 0, self.held_out.is_new == 1):
            alone[rows] /= fit_temperature(alone[rows], levels[rows])
        blended = self.blended(logits, np.full(len(levels), True)) if blended is None else blended
        return np.array(
            [self.units.tally(nll(own, 1.0, levels), own.argmax(1) == levels) for own in (alone, blended)]
        )


def bench_of(base: Job) -> Bench:
    """A reused actor keeps it from one round to the next."""
    kept = _kept(base.folder)
    if not kept:
        kept.append(Bench(base))
    return kept[0]


@lru_cache(maxsize=1)
def _kept(_: Folder) -> list[Bench]:
    return []


def screen(base: Job, config: Config, trials: Mapping[Folder, Settings]) -> None:
    """Run these trials of heads, and record each. After each of the first folds, the worst are pruned.

    Heads with λ = 0 are pruned among themselves, so that the control gets as much tuning as the rest.
    """
    bench, began, search = bench_of(base), time.monotonic(), base.config.search
    folders, specs = list(trials), [HeadSpec.of(with_overrides(config, own)) for own in trials.values()]
    records = [replace(base, folder=folder).trial() for folder in folders]
    scores, tallies, alive = dict[int, Screening](), dict[int, Floats](), list(range(len(specs)))

    def going_on(fold: int, logits: Array, rows: Rows) -> list[int]:
        is_last, counted = fold == FOLDS - 1, bench.held_out.counted[rows]
        if has_stop_signal(base.study) and not is_last:
            alive.clear()
            scores.clear()
        if not counted.any() or not (is_last or (search.prune and fold < _PRUNING_FOLDS)):
            return alive
        for n in alive:
            blended = bench.blended(logits[n], rows)
            truth, own = bench.truth[rows][counted], blended[counted]
            value = float(np.nan_to_num(compute(search.metric, truth.tally(own.argmax(1)))))
            scores[n] = Screening(folds=fold + 1, log_loss=nll(own, 1.0, truth.levels).mean(), value=value)
            tallies.update({n: bench.tally(logits[n], blended)} if is_last else {})
        for has_lambda in () if is_last else (False, True):
            arm = [
                n for n in alive if bool(specs[n].loss.lambda_) == has_lambda and not records[n].is_control
            ]
            for n in sorted(arm, key=lambda n: -scores[n].log_loss)[: int(_PRUNED_SHARE * len(arm))]:
                alive.remove(n)
        return alive

    bench.cross_validate(specs, search.seed, going_on)
    each = (time.monotonic() - began) / len(specs)
    for n, score in scores.items():
        if n in tallies:
            folders[n].write(_TALLY, tallies[n].round(3).tolist())
        state = "complete" if n in tallies else "pruned"
        records[n].write(folders[n], state=state, screening=score.model_copy(update={"seconds": each}))


def read_tally(trial: Folder) -> Floats:
    return np.array(trial.read(_TALLY))
