"""Ending a study's search: recording its members, their layer and what it has found."""

from ..evaluation.effects import Effect
from ..grader.blend import Blend
from ..members import LEARNERS
from ..training.records import Measured
from .candidates import OutOfFold, selection_of
from .findings import find
from .layer import search_layer
from .plan import Plan
from .space import Space
from .study import Study


def close_search(study: Study, blend: Blend, plan: Plan, space: Space, measured: Measured | None) -> bool:
    """False if a resume has found the same members again. Their grader then stands."""
    trials, before = study.trials(), study.description.generation - 1
    members = [trials[int(name)] for name in blend.names]
    lead, pairs = members[0], [(member, study.candidate(member)) for member in members]
    job, coefficients, effects = study.job(lead), space.candidates, list[Effect]()
    has_findings = study.config.head.trials and study.config.search.stack
    if has_findings and coefficients and lead.best and LEARNERS[lead.member].cross_validates:
        folds = OutOfFold.of(job, [candidate for _, candidate in pairs], study.held_out)
        chosen, effects = search_layer(job, space, folds, lead.best.cut_points)
        # With a network the layer acts on other grades, so validation has the last word.
        has_others = not all(LEARNERS[member.member].cross_validates for member in members)
        coefficients = (*coefficients[:has_others], chosen)
    selection = selection_of(job, pairs, blend, study.held_out, coefficients)
    has_same_lead = before >= 0 and study.closed_lead(before) == lead.number
    if is_same := has_same_lead and study.selection(lead, before).trials == selection.trials:
        study.change(generation=before)
        study.save()
        selection = study.selection(lead)
    if has_findings:
        find(study, plan, measured, effects, selection.fit.coefficients).write(study.winner_folder(lead))
    if not is_same:
        selection.write(study.winner_folder(lead))
    return not is_same
