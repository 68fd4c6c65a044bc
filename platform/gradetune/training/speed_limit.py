"""`search.answers_per_second`, as the time that a grader's models may take for one answer."""

import math
import time
from functools import lru_cache

from ..config.schema import NsscConfig, TaggerConfig
from ..data.splits import shuffled
from ..modeling.batch import Batch, Encoding
from ..modeling.flags import detector_features
from ..modeling.memory import features
from ..signals.concepts import ConceptMatcher, Frequencies
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from ..storage import Folder
from .failures import TooSlow
from .records import Job, read_training_data

_TIMED = 100


def most_seconds(job: Job) -> float:
    """What is left once the answer's text has been read."""
    rate = job.config.search.answers_per_second
    return 1 / rate - _reading_seconds(job.study) if rate else math.inf


def require_speed(job: Job, seconds: float, most: float) -> None:
    """`most` is from `most_seconds`."""
    if (rate := job.config.search.answers_per_second) and seconds > most:
        own = 1 / (1 / rate - most + seconds)
        raise TooSlow(
            f"It grades {round(own, 1):,g} answers a second, and search.answers_per_second is {rate:g}."
        )


@lru_cache(maxsize=1)
def _reading_seconds(study: Folder) -> float:
    """For the signals, the n-grams and the flags. The first pass loads what they need, and is not timed."""
    answers, seconds = shuffled(read_training_data(study).train), 0.0
    tagger, matcher = Tagger(TaggerConfig()), ConceptMatcher(NsscConfig(), Frequencies())
    for own in (answers[-_TIMED:], answers[:_TIMED]):
        began = time.monotonic()
        batch = Batch(own, [read_signals(answer, tagger, matcher) for answer in own], Encoding.none(len(own)))
        for _ in range(2):  # the stack reads each about twice
            features(own)
            detector_features(batch)
        seconds = (time.monotonic() - began) / len(own)
    return seconds
