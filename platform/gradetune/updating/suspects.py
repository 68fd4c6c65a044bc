"""The training answers whose grades are most doubtful, judged by fits that did not see them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..data.answers import Answer
from ..data.splits import shuffled
from ..environment import home
from ..evaluation.metrics import Labels
from ..fitting.assembly import out_of_fold, refit_members
from ..grader.decision import with_peoples
from ..grader.reader import Reader
from ..members import LEARNERS
from ..members.base import FitData
from ..modeling.calibration import probabilities
from ..storage import scratch_folder
from .parent import Parent
from .refit import able_to_learn


class Suspect(NamedTuple):
    answer: Answer
    held_out_grade: str
    probability: float
    """Of the grade that the answer has."""


def find_suspects(parent: Parent) -> list[Suspect]:
    """All of them, the most doubtful first. A fine-tuned network has learnt them, and so has no say."""
    training, scale = parent.training, parent.spec.scale
    answers, outputs = shuffled([*training.answers, *training.reviewed]), dict(parent.outputs)
    with scratch_folder(home()) as folder:
        spec = able_to_learn(parent, folder)
        quick = {name: one for name, one in spec.members.items() if LEARNERS[one.kind].cross_validates}
        spec, reader = spec.model_copy(update={"members": quick}), Reader(spec, folder, outputs)
        data = FitData(training.config, scale, reader.batch(answers), reader.batch([]), seed=1)
        fit = out_of_fold(spec, refit_members(spec, folder, data, outputs), data, len(answers)).fit
    chances = probabilities(np.array(fit.logits[: len(answers)]), fit.calibration.temperature)
    own, copies = (
        np.eye(len(scale))[Labels.of(answers, scale).levels],
        defaultdict[object, np.ndarray](lambda: np.zeros(len(scale))),
    )
    for answer, grade in zip(answers, own, strict=True):
        copies[answer.question_key, answer.wording] += grade
    # Copies share a fold, so no fit has seen what people gave to the others.
    chances = with_peoples(chances, np.array([copies[a.question_key, a.wording] for a in answers]) - own)
    found = (
        Suspect(answer, scale.name(int(one.argmax()), answer), float(one @ grade))
        for answer, one, grade in zip(answers, chances, own, strict=True)
    )
    return sorted(found, key=lambda suspect: suspect.probability)
