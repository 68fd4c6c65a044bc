"""An update's grader: the parent's members, refitted on all the answers and weighed again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.answers import Answer
from ..data.splits import shuffled
from ..evaluation.made_up import MadeUp
from ..fitting.assembly import assemble, out_of_fold, refit_members
from ..fitting.selection import Candidate, HeldOutAnswers, Limits, select
from ..grader.blend import Blend
from ..grader.grader import copy_members
from ..grader.reader import Reader, kept
from ..grader.spec import DETECTORS, GraderSpec
from ..members import LEARNERS
from ..members.base import FitData
from ..members.stack import StackSpec
from ..modeling.batch import Array, Batch
from ..modeling.calibration import FEWEST_ANSWERS, Calibration
from ..modeling.flags import Detectors
from ..modeling.outputs import Outputs
from ..signals.questions import QuestionIndex
from ..training.defences import fit_detectors, made_up_answers, stack_trains_on
from ..training.training_set import TrainingSet
from .new_answers import NewAnswers
from .parent import Parent


class Refitted(NamedTuple):
    training: TrainingSet
    outputs: dict[str, Outputs]
    notes: list[dict[str, str]]
    """What became of each member that takes time to train."""


def refit(parent: Parent, new: NewAnswers, folder: Path, deadline: float | None, to_test: int) -> Refitted:
    """Write the grader to `folder`. Until `deadline`, networks are trained further too."""
    spec, config = able_to_learn(parent, folder), parent.training.config
    outputs = {name: own | parent.exact_outputs[name] for name, own in parent.outputs.items()}
    replaced, reader = {*map(id, new.replaced)}, Reader(spec, folder, outputs)
    old, old_reviewed = (
        [a for a in part if id(a) not in replaced]
        for part in (parent.training.answers, parent.training.reviewed)
    )
    encoded, unread = reader.by_encoding(old)
    fair, reviewed = shuffled([*new.fair, *encoded]), [*old_reviewed, *new.reviewed]
    batch, learnt = reader.batch([*fair, *reviewed], unread), [*new.fair, *new.reviewed]
    joining, detectors = _defences(parent, learnt, batch, reader)
    made_up, sources = reader.batch([one.answer for one in joining]), [one.source for one in joining]
    data = FitData(config, spec.scale, batch, made_up, sources, 1, learnt, deadline, to_test)

    # The fair new answers weigh the members, so the slow ones grade them before they may learn them.
    unseen = {id(answer) for answer in new.fair if not parent.learnt.has_seen(answer)}
    rows = [row for row, answer in enumerate(batch.answers) if id(answer) in unseen]
    slow = {name: one for name, one in spec.members.items() if not LEARNERS[one.kind].cross_validates}
    logits = {
        name: (one.load(folder / one.folder, kept(outputs, name)).logits(batch.only(rows)).values,) * 2
        for name, one in (slow.items() if len(rows) >= FEWEST_ANSWERS else ())
    }
    refits = refit_members(spec, folder, data, outputs)
    if logits:
        for name, own in refits.items():
            if own.known is not None and own.new is not None:
                logits[name] = own.known[rows], own.new[rows]
        spec = spec.model_copy(update={"blend": _weighed(parent, spec, batch.only(rows).answers, logits)})

    # The reviewed answers are the hard ones, and would make it doubt itself too much.
    can_calibrate = len(fair) >= FEWEST_ANSWERS and len({spec.scale.value(answer) for answer in fair}) > 1
    predicted = out_of_fold(spec, refits, data, len(fair)) if can_calibrate else None
    QuestionIndex([*parent.known.questions, *old, *old_reviewed, *learnt]).save(folder)
    # A threshold from the parent's validation answers would not hold for a grader of other members.
    promises = config.grade.guarantee or bool(slow) or not parent.spec.has_probabilities
    assemble(spec, folder, batch.answers, predicted, detectors, promises)
    return Refitted(
        TrainingSet(config=config, answers=(*old, *new.fair), reviewed=reviewed, made_up=joining),
        {name: own for name, own in outputs.items() if name in refits and not refits[name].is_changed},
        [
            {"model": Path(slow[name].base_model).name, "result": refits[name].note}
            for name in slow
            if deadline
        ],
    )


def able_to_learn(parent: Parent, folder: Path) -> GraderSpec:
    """Copy the members. A lead that cross-validates learns the new answers, so each grader gets one.

    It joins networks. It takes the place of NSSC, whose encoder becomes its frozen model.
    """
    spec = parent.spec
    if LEARNERS[spec.lead.kind].cross_validates:
        return copy_members(spec, parent.folder, folder)
    added = StackSpec(max_tokens=parent.training.config.prompt.max_tokens)
    if not spec.has_probabilities:
        added = added.model_copy(update={"base_model": spec.lead.base_model, "folder": spec.lead.folder})
        alone = {
            "members": {added.kind: added},
            "blend": Blend.of_one(added.kind),
            "calibration": Calibration(),
        }
        return copy_members(spec.model_copy(update=alone), parent.folder, folder)
    spec, added = copy_members(spec, parent.folder, folder), added.stored_in(f"members/{added.kind}")
    (folder / added.folder).mkdir()
    # Until answers say otherwise, a new question gets the parent's own grade.
    halved = {name: weight / 2 for name, weight in spec.blend.known.items()}
    blend = Blend(
        known={added.kind: spec.calibration.temperature / 2} | halved, new={added.kind: 0.0} | spec.blend.new
    )
    return spec.model_copy(update={"members": {added.kind: added} | spec.members, "blend": blend})


def _defences(
    parent: Parent, learnt: Sequence[Answer], batch: Batch, reader: Reader
) -> tuple[list[MadeUp], Detectors | None]:
    """The made-up answers to train against, and the detectors, which hold for new questions and so stay."""
    config, scale = parent.training.config.defence, parent.spec.scale
    sources = learnt if LEARNERS[parent.spec.lead.kind].cross_validates else batch.answers
    made = made_up_answers(sources, scale, config, len(sources))
    joining = [*parent.training.made_up, *(made[n] for n in stack_trains_on(made, len(sources), config))]
    if parent.spec.flags and parent.spec.has_probabilities:
        return joining, Detectors.load(parent.folder / DETECTORS)
    if not (parent.spec.flags and made):
        return joining, None
    made_up, kinds = reader.batch([one.answer for one in made]), [one.kind for one in made]
    return joining, fit_detectors(batch, made_up, kinds, scale, config.false_flags).detectors  # on new states


def _weighed(
    parent: Parent, spec: GraderSpec, answers: Sequence[Answer], logits: Mapping[str, tuple[Array, Array]]
) -> Blend:
    """`logits` are each member's for the answers with their questions known, and then with them new."""
    # An answer to a question that the parent had not seen also shows how new questions fare.
    seen = {question.question_key for question in parent.known.questions} or None
    again = [n for n, answer in enumerate(answers) if seen is not None and answer.question_key not in seen]
    is_new = [False] * len(answers) + [True] * len(again)
    held_out = HeldOutAnswers.of([*answers, *(answers[n] for n in again)], is_new, spec.scale)
    candidates = [
        Candidate(
            name,
            spec.members[name].kind,
            0,
            np.concatenate([known, new[again]]) / spec.calibration.temperature,
        )
        for name, (known, new) in logits.items()
    ]
    blend = select(candidates, held_out, Limits({}), before=spec.blend)
    # With no stored answers the lead lacks the old questions, which must keep the networks' grades.
    return blend if parent.training.answers else blend.model_copy(update={"new": spec.blend.new})
