"""Putting a version, and the champion, through the gate's checks. Nothing is written here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ..config.schema import GateConfig
from ..data.answers import Answer, fingerprint
from ..data.scale import Scale
from ..evaluation.metrics import Labels
from ..evaluation.predictions import Prediction, Predictions
from ..evaluation.probes import NEGATED, make_probes, negated_references, probe_results
from ..evaluation.weaknesses import probe_weaknesses
from ..registry.evidence import Evidence, NoEvidence
from ..registry.kept import kept_folder
from ..registry.learnt import learnt_by
from ..registry.models import ancestors
from ..signals.questions import QuestionIndex
from . import checks
from .checks import Check, Status
from .deployed import Broken, Deployed, deployed

log = logging.getLogger(__name__)
_AGAINST_CHAMPION = ("scale", "champion", "negation")


@dataclass
class GateResult:
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a person should know, though it stops nothing."""
    rows: dict[str, Any] = field(default_factory=dict)

    def leave(self, status: Status, names: Sequence[str], why: str) -> None:
        """Give these checks a status, unless they have one."""
        done = {check.name for check in self.checks}
        self.checks += [Check(name, status, why) for name in names if name not in done]


@dataclass(frozen=True)
class _Graded:
    scale: Scale
    held_out: Predictions
    probed: dict[str, Any]
    """The result of the negated references."""

    @classmethod
    def by(cls, model: Deployed, answers: Sequence[Answer], known: dict[Answer, Prediction]) -> Self:
        probes = negated_references(answers)
        probed = probe_results(probes, model.predictions([probe.answer for probe in probes]), model.scale)
        held_out = Predictions.of(answers, _predictions(model, answers, known), model.scale)
        return cls(model.scale, held_out, probed[NEGATED])


def _predictions(
    model: Deployed, answers: Sequence[Answer], known: dict[Answer, Prediction]
) -> list[Prediction]:
    rest = [answer for answer in dict.fromkeys(answers) if answer not in known]
    predictions = known | dict(zip(rest, model.predictions(rest), strict=True))
    return [predictions[answer] for answer in answers]


def run_gate(
    mlflow: Any, candidate: Any, champion: Any | None, data: Sequence[Answer] | None, config: GateConfig
) -> GateResult:
    """`data` defaults to the candidate's stored test answers."""
    found, evidence, lacking = GateResult(), None, ""
    try:
        evidence = Evidence.of_version(candidate)
    except NoEvidence as error:
        lacking = str(error)
    offered = list(evidence.test if evidence else ()) if data is None else list(data)
    learnt = learnt_by(candidate, evidence) if evidence else None
    of_champion = None
    try:
        of_champion = learnt_by(champion) if champion else None
    except NoEvidence as error:
        found.notes.append(
            f"{error}, so answers that the champion trained on cannot be left out. "
            "That can only help the champion."
        )
    answers = _held_out(found, offered, learnt, of_champion, lacking, config)
    if not offered and (kept := kept_folder(candidate.tags)) and evidence and evidence.scores:
        found.notes.append(f"Its test answers are kept in {kept}, which this machine cannot read.")
    limit = evidence.max_fooled if config.max_fooled is None and evidence else config.max_fooled
    graded, why = None, "There are too few held-out answers."
    try:
        log.info("Grading with version %s.", candidate.version)
        with deployed(mlflow, candidate) as model:
            Labels.of(answers, model.scale)  # a grade that is off its scale is the data's fault
            reproduction, known = _reproduce(found, model, evidence, lacking, config)
            graded = _Graded.by(model, answers if len(answers) >= config.min_answers else [], known)
            found.checks += [
                reproduction,
                *(checks.floors(graded.held_out, config) if graded.held_out else ()),
            ]
            if limit is not None and (probes := make_probes(answers, model.scale)):
                marks = _predictions(model, [probe.answer for probe in probes], known)
                found.checks.append(checks.fooled(probe_results(probes, marks, model.scale), limit))
    except Broken as error:
        found.checks.append(Check("reproduces", "failed", str(error)))
        why = "It gives no grades."
    asked = [*["majority"] * config.beat_majority, *(f"floor.{m}" for m in config.floors)]
    found.leave("unchecked", [*asked, *["fooled"] * (limit is not None)], why)
    if champion is None:
        found.leave("skipped", _AGAINST_CHAMPION, "There is no champion yet.")
    elif graded:
        is_update = str(champion.version) in ancestors(mlflow, candidate)
        _against_champion(found, graded, mlflow, champion, of_champion if is_update else None, config)
    found.leave("unchecked", _AGAINST_CHAMPION, why)
    return found


def _against_champion(
    found: GateResult,
    ours: _Graded,
    mlflow: Any,
    champion: Any,
    parent: QuestionIndex | None,
    config: GateConfig,
) -> None:
    """`parent` is what the champion has learnt, if the candidate is an update of it."""
    try:
        log.info("Grading with the champion, version %s.", champion.version)
        with deployed(mlflow, champion) as model:
            found.checks.append(checks.same_scale(ours.scale, model.scale))
            if found.checks[-1].blocks:
                found.leave("unchecked", _AGAINST_CHAMPION, "The scales differ.")
            elif ours.held_out:
                theirs = _Graded.by(model, ours.held_out.answers, {})
                both, probed = (ours.held_out, theirs.held_out), (ours.probed, theirs.probed)
                found.checks += [
                    checks.no_harm(*both, parent, config) if parent else checks.no_worse(*both, config),
                    checks.negation(*both, probed, config, parent is not None),
                ]
    except Broken as error:
        found.leave("unchecked", _AGAINST_CHAMPION, str(error))


def _held_out(
    found: GateResult,
    offered: list[Answer],
    learnt: QuestionIndex | None,
    of_champion: QuestionIndex | None,
    lacking: str,
    config: GateConfig,
) -> list[Answer]:
    """The answers that neither version has seen, as far as that is known."""
    indexes = {"candidate": learnt, "champion": of_champion}
    seen = {who: [*map(index.has_seen, offered)] for who, index in indexes.items() if index}
    answers = [answer for answer, *by in zip(offered, *seen.values(), strict=True) if not any(by)]
    found.rows = {
        "offered": len(offered),
        "used": len(answers),
        "left_out": len(offered) - len(answers),
        **{f"seen_by_{who}": sum(seen[who]) if who in seen else None for who in indexes},
        "fingerprint": fingerprint(answers),
    }
    if learnt is None:
        why = f"{lacking}, so neither its test answers nor those that it trained on are known."
        found.checks.append(Check("held_out", "unchecked", why))
    elif not offered:
        found.checks.append(Check("held_out", "unchecked", "It has no stored test answers. Give --data."))
    else:
        enough = len(answers) >= config.min_answers
        by = " and ".join(f"{sum(rows)} by the {who}" for who, rows in seen.items())
        detail = f"{len(answers)} of {len(offered)} answers are used. Left out, as seen in training: {by}."
        remedy = f" gate.min_answers is {config.min_answers}: give more with --data."
        found.checks.append(Check.of("held_out", enough, detail + remedy * (not enough)))
    return answers


def _reproduce(
    found: GateResult, model: Deployed, evidence: Evidence | None, lacking: str, config: GateConfig
) -> tuple[Check, dict[Answer, Prediction]]:
    """Grade again what was graded at registration, in the same batches. Also returns those predictions."""
    if evidence is None:
        return Check("reproduces", "unchecked", f"{lacking}, so it loads but has no stored grades."), {}
    record = evidence.record
    test = model.predictions(evidence.test)
    probed = model.predictions([probe.answer for probe in record.probes])
    check = checks.reproduces([*record.test, *record.probe_marks], [*test, *probed], config)
    found.notes += probe_weaknesses(probe_results(record.probes, probed, model.scale))
    answers = [*evidence.test, *(probe.answer for probe in record.probes)]
    return check, dict(zip(answers, [*test, *probed], strict=True))
