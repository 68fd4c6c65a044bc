"""The kinds of member. Each has one file, with its description, its logits and its learner.

Importing them loads no torch.
"""

from .base import Learner
from .features import FeaturesLearner
from .head import HeadLearner
from .network import NetworkLearner
from .nssc import NsscLearner
from .second_stack import SecondStackLearner
from .stack import StackLearner

LEARNERS: dict[str, Learner] = {
    learner.kind: learner
    for learner in (
        StackLearner(),
        FeaturesLearner(),
        HeadLearner(),
        SecondStackLearner(),
        NetworkLearner(),
        NsscLearner(),
    )
}
"""In the order in which a study runs their trials."""


def learner_of(method: str) -> Learner:
    """The one whose settings a study of this `method` searches."""
    return next(learner for learner in LEARNERS.values() if learner.method == method)
