"""Measuring the heads' chosen settings against their controls, on seeds and folds that chose nothing."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..config.loading import Settings, settings_of, with_overrides
from ..config.search import LAMBDA, TAG, TAU, THRESHOLDS
from ..evaluation.effects import KINDS, Effect, luck_of_the_best
from ..evaluation.metrics import Floats
from ..fitting.screening import MEMBERS, bench_of, read_tally
from ..members.head import HeadSpec
from ..storage import Folder
from ..training.records import Measured, Trial
from .heads import PAPER
from .study import Study

_LAMBDAS, _TAUS, _STRETCHES = (0.1, 0.3, 0.6, 1.0, 1.5), (0.03, 0.1, 0.3, 1.0), (0.5, 0.75, 1.0, 1.25, 1.5)
_REPEATS = 3
"""Of the cross-validation, if there is time."""
TUNED, SAME = "λ = 0 with as much tuning", "the same head with λ = 0"


def measure(folder: Folder, base: int, deadline: float) -> None:
    study = Study.open(folder)
    assert study
    heads = [trial for trial in study.trials() if trial.screening and trial.base == base]
    job = study.job(study.trials()[base])
    bench, about = bench_of(job), {"model": (job.config.model.name or "").rpartition("/")[2]}
    (control, control_luck), (contrastive, contrastive_luck) = (
        _best(study, heads, arm) for arm in (False, True)
    )
    assert control
    winner = min(
        filter(None, (control, contrastive)),
        key=lambda trial: (trial.screening and trial.screening.log_loss) or 0,
    )
    best, luck = winner.params, control_luck if winner is control else contrastive_luck
    own, plain = settings_of(study.config) | best, {TAG: False}
    comparisons = [("all", best, PAPER, "the paper's setting", best, best | PAPER, luck)]
    curves: list[tuple[str, Any, Settings, Settings]] = []
    if own[TAG]:
        paper = {THRESHOLDS: PAPER[THRESHOLDS]}
        comparisons += [
            (TAG, True, False, "no tag", best, best | plain, luck),
            (
                THRESHOLDS,
                own[THRESHOLDS],
                paper[THRESHOLDS],
                "the paper's thresholds",
                best,
                best | paper,
                luck,
            ),
        ]
        curves += [
            (THRESHOLDS, one, best | {THRESHOLDS: one}, best | plain) for one in _stretched(own[THRESHOLDS])
        ]
    if contrastive:
        chosen, luck = contrastive.params, contrastive_luck
        own, without, nce = (
            settings_of(study.config) | chosen,
            chosen | {LAMBDA: 0.0},
            chosen | {"loss.nce": True},
        )
        comparisons[:0] = [
            (LAMBDA, own[LAMBDA], 0.0, TUNED, chosen, control.params, luck - control_luck),
            (LAMBDA, own[LAMBDA], 0.0, SAME, chosen, without, luck),
            *[(TAU, own[TAU], PAPER[TAU], "the paper's τ", chosen, chosen | {TAU: PAPER[TAU]}, luck)]
            * own["loss.nce"],
        ]
        curves += [
            (LAMBDA, one, chosen | {LAMBDA: one}, without) for one in sorted({0.0, *_LAMBDAS, own[LAMBDA]})
        ]
        curves += [(TAU, one, nce | {TAU: one}, without) for one in sorted({*_TAUS, own[TAU]})]

    def spec(params: Settings) -> HeadSpec:
        return HeadSpec.of(with_overrides(study.config, params))

    wanted = [*(p for one in comparisons for p in one[4:6]), *(p for one in curves for p in one[2:])]
    specs, repeats = list(dict.fromkeys(map(spec, wanted))), []
    for repeat in range(1, _REPEATS + 1):
        began, logits = time.time(), bench.cross_validate(specs, study.config.search.seed + repeat)
        with threadpool_limits(1, "blas"):
            repeats.append([*map(bench.tally, logits)])
        if 2 * time.time() - began > deadline:
            break
    tallies = dict(zip(specs, np.mean(repeats, axis=0), strict=True))
    effects = [
        effect
        for place, member in enumerate(MEMBERS)
        for setting, value, against, words, one, other, allowed in comparisons
        for effect in bench.units.effects(
            tallies[spec(one)][place],
            tallies[spec(other)][place],
            allowed[place],
            **about
            | {"member": member, "setting": setting, "value": value, "against": against, "control": words},
        )
    ]
    points = [
        effect
        for setting, value, one, other in curves
        for effect in bench.units.effects(
            tallies[spec(one)][0],
            tallies[spec(other)][0],
            **about | {"member": MEMBERS[0], "setting": setting, "value": value},
            **(
                {"against": False, "control": "no tag"} if TAG in other else {"against": 0.0, "control": SAME}
            ),
        )
    ]
    Measured(
        trials=len(heads),
        best=best,
        contrastive=contrastive and contrastive.params,
        model=about["model"],
        answers=len(bench.held_out.levels) // 2,
        over_questions=bench.units.are_questions,
        effects=tuple(_against_the_harder_control(effects)),
        curves=tuple(points),
    ).write(job.folder)


def _best(study: Study, heads: list[Trial], has_lambda: bool) -> tuple[Trial | None, Floats]:
    """An arm's winner, and its luck for each of `MEMBERS`."""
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
        return None, np.zeros((len(MEMBERS), 2, 2))
    tallies = np.array([read_tally(study.trial_folder(trial.number)) for trial in arm])
    counted = {"both": [0, 1], "answers": [0], "questions": [1]}[study.config.search.validation]
    objectives = tallies[:, 1][:, :, counted, 0].sum(2)
    luck = [luck_of_the_best(objectives, tallies[:, member]) for member in range(len(MEMBERS))]
    return arm[int(objectives.sum(1).argmin())], np.array(luck)


def _stretched(thresholds: list[float]) -> list[list[float]]:
    scaled = ({round(one * factor, 4) for one in thresholds} for factor in _STRETCHES)
    kept = [sorted((one for one in own if 0 < one <= 1), reverse=True) for own in scaled]
    return [own for own in kept if len(own) == len(thresholds)]


def _against_the_harder_control(effects: list[Effect]) -> Iterator[Effect]:
    """λ must beat both of its controls. Beside the tuned one, luckier regularisation could pass for it."""
    for member in MEMBERS:
        for kind in KINDS:
            both = [e for e in effects if (e.member, e.setting, e.questions) == (member, LAMBDA, kind)]
            yield from sorted(both, key=lambda effect: -effect.log_loss.high)[:1]
        yield from (effect for effect in effects if effect.member == member and effect.setting != LAMBDA)
