"""Measuring the heads' chosen settings against their controls, on seeds and folds that chose nothing."""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ..config.loading import Settings, parse_config, settings_of
from ..config.search import LAMBDA, TAG, TAU, THRESHOLDS
from ..evaluation.effects import KINDS, WHOLE, Effect, luck_of_the_best
from ..evaluation.metrics import Floats
from ..fitting.screening import MEMBERS, bench_of, read_tally
from ..members.head import HeadSpec
from ..storage import Folder
from ..training.records import Measured, Trial
from .heads import PAPER
from .study import Study

_LAMBDAS, _TAUS, _STRETCHES = (0.1, 0.3, 0.6, 1.0, 1.5), (0.03, 0.1, 0.3, 1.0), (0.4, 0.6, 0.8, 1.0, 1.25)
_REPEATS = 3
"""Of the cross-validation. Without the time for that, two."""
TUNED, SAME = "λ = 0 with as much tuning", "the same head with λ = 0"


class _Winner(NamedTuple):
    params: Settings
    log_loss: float
    luck: Floats
    """For each of `MEMBERS`."""


class _Comparison(NamedTuple):
    setting: str
    one: Settings
    other: Settings
    control: str
    """`other`, in words."""
    luck: Floats | None = None
    """Of `one` over `other`, for each of `MEMBERS`. A point of a curve has none."""


def measure(folder: Folder, base: int, deadline: float) -> None:
    """Write `Measured` to the folder of the trial `base`."""
    study = Study.open(folder)
    assert study
    heads = [trial for trial in study.trials() if trial.screening and trial.base == base]
    job, defaults = study.job(study.trials()[base]), settings_of(study.config)
    bench, model = bench_of(job), (job.config.model.name or "").rpartition("/")[2]
    control, contrastive = (_best(study, heads, has_lambda) for has_lambda in (False, True))
    assert control
    best = min(control, contrastive or control, key=lambda winner: winner.log_loss)
    comparisons = [
        *(
            _of_the_loss(defaults | contrastive.params, contrastive.luck, control, defaults)
            if contrastive
            else ()
        ),
        *(_of_the_tag(defaults | best.params | {TAG: True}, best.luck) if defaults[TAG] else ()),
        _Comparison(
            WHOLE, defaults | best.params, defaults | best.params | PAPER, "the paper's setting", best.luck
        ),
    ]

    def spec(settings: Settings) -> HeadSpec:
        return HeadSpec.of(parse_config(settings))

    pairs = [(spec(one.one), spec(one.other)) for one in comparisons]
    specs, repeats = list(dict.fromkeys(chain(*pairs))), []
    for repeat in range(1, _REPEATS + 1):
        began, logits = time.time(), bench.cross_validate(specs, study.config.search.seed + repeat)
        with threadpool_limits(1, "blas"):
            repeats.append([*map(bench.tally, logits)])
        if repeat > 1 and 2 * time.time() - began > deadline:
            break
    tallies, effects, curves = (
        dict(zip(specs, np.stack(repeats, axis=2), strict=True)),
        list[Effect](),
        list[Effect](),
    )
    for (setting, one, other, words, luck), (first, second) in zip(comparisons, pairs, strict=True):
        about: dict[str, Any] = {"model": model, "setting": setting, "control": words}
        about |= {"value": one.get(setting, best.params), "against": other.get(setting, PAPER)}
        if luck is None:
            about |= {"member": MEMBERS[0], "against": None}
            curves += bench.units.effects(tallies[first][0], tallies[second][0], about)
            continue
        for place, member in enumerate(MEMBERS):
            own = tallies[first][place], tallies[second][place]
            effects += bench.units.effects(*own, about | {"member": member}, luck[place])
    Measured(
        trials=len(heads),
        best=best.params,
        contrastive=contrastive.params if contrastive else None,
        model=model,
        answers=len(bench.held_out.levels) // 2,
        over_questions=bench.units.are_questions,
        effects=tuple(_against_the_harder_control(effects)),
        curves=tuple(curves),
    ).write(job.folder)


def _of_the_loss(own: Settings, luck: Floats, control: _Winner, defaults: Settings) -> Iterator[_Comparison]:
    without = own | {LAMBDA: 0.0}
    yield _Comparison(LAMBDA, own, defaults | control.params, TUNED, luck - control.luck)
    yield _Comparison(LAMBDA, own, without, SAME, luck)
    if own["loss.nce"]:
        yield _Comparison(TAU, own, own | {TAU: PAPER[TAU]}, "the paper's τ", luck)
    for value in sorted({0.0, *_LAMBDAS, own[LAMBDA]}):
        yield _Comparison(LAMBDA, own | {LAMBDA: value}, without, SAME)
    for value in sorted({*_TAUS, own[TAU]}):
        yield _Comparison(TAU, own | {TAU: value, "loss.nce": True}, without, SAME)


def _of_the_tag(own: Settings, luck: Floats) -> Iterator[_Comparison]:
    without = own | {TAG: False}
    yield _Comparison(TAG, own, without, "no tag", luck)
    yield _Comparison(THRESHOLDS, own, own | {THRESHOLDS: PAPER[THRESHOLDS]}, "the paper's thresholds", luck)
    for factor in _STRETCHES:
        moved = {round(one * factor, 4) for one in own[THRESHOLDS]} - {0.0}
        if max(moved, default=2) <= 1:
            yield _Comparison(THRESHOLDS, own | {THRESHOLDS: sorted(moved, reverse=True)}, without, "no tag")


def _best(study: Study, heads: list[Trial], has_lambda: bool) -> _Winner | None:
    fixed = {k: v for k, v in settings_of(study.config).items() if k not in (study.config.search.space or ())}
    arm = [
        trial
        for trial in heads
        if trial.state == "complete" and bool(trial.params[LAMBDA]) == has_lambda
        # A control that overrules what the user has fixed cannot win, unless that is λ = 0.
        if all(
            fixed.get(key, value) == value or (key, value) == (LAMBDA, 0)
            for key, value in trial.params.items()
        )
    ]
    if not arm:
        return None
    tallies = np.array([read_tally(study.trial_folder(trial.number)) for trial in arm])
    counted = {"both": [0, 1], "answers": [0], "questions": [1]}[study.config.search.validation]
    objectives = tallies[:, 1][:, :, counted, 0].sum(2)
    luck = [luck_of_the_best(objectives, tallies[:, member]) for member in range(len(MEMBERS))]
    return _Winner(arm[int(objectives.sum(1).argmin())].params, objectives.sum(1).min(), np.array(luck))


def _against_the_harder_control(effects: list[Effect]) -> Iterator[Effect]:
    """λ must beat both of its controls. Beside the tuned one, luckier regularisation could pass for it."""
    for member in MEMBERS:
        for kind in KINDS:
            both = [e for e in effects if (e.member, e.setting, e.questions) == (member, LAMBDA, kind)]
            yield from sorted(both, key=lambda effect: -effect.log_loss.high)[:1]
        yield from (effect for effect in effects if effect.member == member and effect.setting != LAMBDA)
