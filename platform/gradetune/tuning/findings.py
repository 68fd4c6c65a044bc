"""What a study has learnt about DiffCL's and NSSC's settings, as effects and as plain sentences."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from ..config.loading import settings_of
from ..config.search import LAMBDA, TAG, TAU, THRESHOLDS
from ..evaluation.effects import WHOLE, Difference, Effect, Units
from ..evaluation.metrics import Labels
from ..members import LEARNERS
from ..modeling.calibration import nll
from ..records import FrozenModel, Record
from ..training.records import Coefficients, Measured, Trial
from .labels import brief, described
from .plan import Plan
from .scheduler import ROUNDS_WANTED
from .study import Study

QUESTIONS = (
    "Does DiffCL's loss help?",
    "Which λ and τ?",
    "Do the tag and its thresholds matter?",
    "Which α, β and γ?",
    "What was not searched?",
)


class Conclusion(FrozenModel):
    question: str
    answer: str


class Findings(Record):
    FILE: ClassVar[str] = "findings.json"
    findings: tuple[Conclusion, ...] = ()
    effects: tuple[Effect, ...] = ()
    curves: tuple[Effect, ...] = ()


def find(
    study: Study,
    plan: Plan,
    measured: Measured | None,
    of_layer: Sequence[Effect],
    coefficients: Coefficients,
) -> Findings:
    """`coefficients` are the grader's."""
    of_networks = list(_of_networks(study))
    answers = ["Not measured. The last answer says why."] * 3
    if measured and measured.best:
        answers = [_loss(measured), _lambda_and_tau(study, measured), _tag(study, measured)]
    for model in dict.fromkeys(effect.model for effect in of_networks):
        own = [effect for effect in of_networks if effect.model == model]
        answers[0] += f" Fine-tuning {model} with λ = {brief(own[0].value)}, on validation: {_verdict(own)}."
    answers += [_layer(of_layer, coefficients), _unsearched(study, plan, measured, bool(of_networks))]
    return Findings(
        findings=tuple(
            Conclusion(question=q, answer=a) for q, a in zip(QUESTIONS, answers, strict=True) if a
        ),
        effects=(*(measured.effects if measured else ()), *of_layer, *of_networks),
        curves=measured.curves if measured else (),
    )


def _of_networks(study: Study) -> Iterator[Effect]:
    """For each model, of the pair that did best together among those that differ only in the loss."""

    def apart_from_loss(trial: Trial) -> tuple[Any, ...]:
        return {k: v for k, v in trial.params.items() if not k.startswith("loss.")}, trial.limits

    data = study.data()
    done = [t for t in study.scored() if t.state == "complete" and LEARNERS[t.member].distributed]
    units, levels = (
        Units.of(data.validation, data.unseen_question()),
        Labels.of(data.validation, data.scale).levels,
    )

    def tally(trial: Trial) -> np.ndarray:
        logits = study.candidate(trial).logits
        return units.tally(nll(logits, 1.0, levels), logits.argmax(1) == levels)

    pairs = [
        (one, control)
        for one, control in product(done, done)
        if one.params.get(LAMBDA) and control.params.get(LAMBDA) == 0
        if apart_from_loss(one) == apart_from_loss(control)
    ]
    pairs.sort(key=lambda pair: -sum(trial.log_loss("validation") for trial in pair))
    for model, (one, control) in {described(study, pair[0]): pair for pair in pairs}.items():
        about = {"member": one.member, "model": model, "setting": LAMBDA, "against": 0.0}
        own = {"value": one.params[LAMBDA], "control": "the same network with λ = 0"}
        yield from units.effects(tally(one), tally(control), about | own)


def _of(measured: Measured, setting: str, member: str = "head") -> list[Effect]:
    return [effect for effect in measured.effects if (effect.member, effect.setting) == (member, setting)]


def with_range(one: Difference) -> str:
    return f"{one.difference:+z.3f} [{one.low:+z.3f}, {one.high:+z.3f}]"


def _verdict(effects: Sequence[Effect], briefly: bool = False) -> str:
    """Gain and harm are judged by the log loss, which tells with fewer answers than accuracy does."""
    parts = [
        f"{'a gain' if e.log_loss.high < 0 else 'harm' if e.log_loss.low > 0 else 'no gain'} "
        f"on {e.questions} questions "
        + (
            f"({with_range(e.log_loss)})"
            if briefly
            else f"(log loss {with_range(e.log_loss)}, accuracy {with_range(e.accuracy)})"
        )
        for e in effects
    ]
    return " and ".join(parts) or "there are too few answers to tell"


def _in_short(effects: Sequence[Effect], yes: str) -> str:
    if gains := [effect.questions for effect in effects if effect.log_loss.high < 0]:
        return f"{yes} on {' and '.join(gains)} questions."
    within = max((-effect.log_loss.low for effect in effects), default=None)
    return (
        "It is too early to tell."
        if within is None
        else f"No gain, to within {max(within, 0.001):.3f} in log loss."
    )


def _loss(measured: Measured) -> str:
    if not measured.contrastive:
        return "Not searched, since loss.lambda is fixed at 0."
    own, units = _of(measured, LAMBDA), "questions" if measured.over_questions else "answers"
    return (
        f"{_in_short(own, 'Yes, it helps a head')} The head reads the frozen {measured.model}, and must beat "
        f"λ = 0 both with as much tuning and with its own settings. It shows {_verdict(own)}. Its blend with "
        f"the stack shows {_verdict(_of(measured, LAMBDA, 'blend'), briefly=True)}. Bare figures are "
        f"changes in log loss, with 95% intervals over {units}, from {measured.answers:,} answers."
    )


def _lambda_and_tau(study: Study, measured: Measured) -> str:
    if not measured.contrastive:
        return "Not searched, since loss.lambda is fixed at 0."
    own, space = settings_of(study.config) | measured.contrastive, study.config.search.space or {}
    shown = {key: brief(own[key]) + " (fixed, not searched)" * (key not in space) for key in (LAMBDA, TAU)}
    nce = "NCE" + " with its sum outside the log" * own["loss.sum_outside"]
    terms = " and ".join([nce] * own["loss.nce"] + ["DIST"] * own["loss.distance"]) or "neither term"
    count = sum(bool(t.screening and t.params[LAMBDA]) for t in study.trials())
    text = f"The best of {count} heads with λ > 0 has λ = {shown[LAMBDA]} and uses {terms}"
    text += f", at τ = {shown[TAU]}." if own["loss.nce"] else ", so τ plays no part."
    if against_paper := _of(measured, TAU):
        text += f" Against the paper's τ = 0.1: {_verdict(against_paper, briefly=True)}."
    if measured.best != measured.contrastive:
        text += " A head with λ = 0 added more to the stack."
    whole = _verdict(_of(measured, WHOLE), briefly=True)
    return f"{text} The best head against the paper's whole setting: {whole}."


def _tag(study: Study, measured: Measured) -> str:
    own = settings_of(study.config) | (measured.best or {})
    if not study.config.prompt.tag:
        return "Not searched, since prompt.tag is off."
    is_searched = THRESHOLDS in (study.config.search.space or ())
    return (
        f"{_in_short(_of(measured, TAG), 'The tag helps a head')} "
        f"The {'best' if is_searched else 'fixed'} thresholds are {brief(own[THRESHOLDS])}. "
        f"Against no tag: {_verdict(_of(measured, TAG), briefly=True)}. "
        f"Against the paper's thresholds: {_verdict(_of(measured, THRESHOLDS), briefly=True)}."
    )


def _layer(effects: Sequence[Effect], coefficients: Coefficients) -> str:
    text = f"The grader has {brief(coefficients)}"
    text += ", which leaves the blend's grades as they are." if coefficients == (1, 0, 0) else "."
    for name, value in zip(
        ("Optuna's best", "The paper's"), dict.fromkeys(e.value for e in effects), strict=False
    ):
        changes = (
            f"{with_range(e.accuracy)} on {e.questions} questions" for e in effects if e.value == value
        )
        text += f" {name}, {brief(value)}, change its accuracy by {' and '.join(changes)}."
    return text


def _unsearched(study: Study, plan: Plan, measured: Measured | None, has_pair: bool) -> str:
    def more(seconds: float) -> str:
        return f"An estimated {math.ceil(seconds / 60)} more minutes would allow it"

    parts = []
    frozen = [task.cost for task in plan.trials if LEARNERS[task.member].cross_validates and task.cost.passes]
    if not (measured and measured.best):
        if reasons := [trial.reason for trial in study.trials() if trial.screening and trial.reason]:
            parts.append(f"Heads, since their trials failed. {reasons[-1]}")
        elif measured:
            parts.append("The heads' effects, since measuring them failed.")
        elif plan.heads and frozen:
            least = min(cost.passes + cost.grading * plan.size.to_test for cost in frozen)
            parts.append(
                f"Heads, which need a frozen model. {more(least + ROUNDS_WANTED * plan.heads.cost.fitting)}."
            )
        else:
            parts.append("Heads, since there are too few answers or no frozen model.")
    networks = [task for task in plan.trials if LEARNERS[task.member].distributed]
    if networks and not has_pair:
        parts.append("The loss on a fine-tuned network, where its effect may differ from a head's.")
        lambdas = {bool((task.params or {}).get(LAMBDA, 1)) for task in networks[:2] if not task.baseline}
        if len(lambdas) == 2 and (plan.most_trials or 2) >= 2:
            cost, model = networks[0].cost, networks[0].model.rpartition("/")[2]
            seconds = 2 * cost.passes + cost.grading * plan.size.to_test
            parts.append(f"That takes two trials of {model}. {more(seconds)}.")
        else:
            parts.append("That takes a loss.lambda of 0 in search.first_trials, and two trials or more.")
    return " ".join(parts)
