"""What can be evaluated: any MODEL, or a file of predictions made elsewhere."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config
from ..config.schema import DataConfig
from ..data.answers import Answer
from ..data.files import READERS
from ..data.formats.sheet import File
from ..data.remote import download, is_remote
from ..data.scale import Scale
from ..data.sources import local_path
from ..errors import InputError
from ..evaluation.prediction_files import GRADE, read_predictions, scale_for
from ..evaluation.predictions import Prediction, predictions_by
from ..grader.grader import BaseGrader
from ..registry.evidence import NoEvidence
from ..registry.learnt import learnt_by
from ..registry.models import is_mlflow_uri, uri_of, version_at
from ..registry.store import client, reaching_mlflow
from ..storage import scratch_folder
from .grading import UNTRAINED, ModelRequest, keys_outside

log = logging.getLogger(__name__)
_FOR_ANY = ("data", "grade")


class Predictor:
    """`prepare` checks all that it can without weights. Then `predictions` grades."""

    model: str
    reading: DataConfig
    grades = False
    """Whether it can grade new answers, such as the probes."""
    is_trained = False
    tagger_version: str | None = None
    needs: Sequence[str] = ()
    """The columns that the data must have, apart from the grade."""

    @staticmethod
    def of(
        model: str | Path, config: ConfigSource, settings: Overrides, column: str | None = None
    ) -> "Predictor":
        """`column` is where a file has its predictions."""
        if not isinstance(model, str | Path):
            raise InputError("A model is a URI, a grader's folder or a file of predictions. Give its name.")
        text = str(model)
        named_as_table = Path(text.partition("?")[0]).suffix.lower() in READERS
        is_table = named_as_table and not is_mlflow_uri(text) and not local_path(text).is_dir()
        if column and not is_table:
            raise InputError(
                f"--predicted names a column in a file of predictions, and {text} is none. Leave it out."
            )
        return _PredictionFile(text, config, settings, column) if is_table else _Model(text, config, settings)

    @staticmethod
    def pair(a: str | Path, b: str | Path, config: ConfigSource, settings: Overrides) -> list["Predictor"]:
        """Settings that only `nssc` can take are kept from the other."""
        given = merge_settings(None, settings)
        own = keys_outside(_FOR_ANY, settings) if UNTRAINED in (a, b) else []
        common = {key: value for key, value in given.items() if key not in own}
        return [Predictor.of(model, config, given if model == UNTRAINED else common) for model in (a, b)]

    def prepare(self, answers: Sequence[Answer], scale: Scale | None = None) -> Scale:
        """Its scale. One that has none of its own takes `scale`, or else the data's."""
        raise NotImplementedError

    def predictions(self, answers: Sequence[Answer]) -> list[Prediction]:
        raise NotImplementedError

    def has_seen(self, answers: Sequence[Answer]) -> list[bool] | None:
        """Whether it was trained or chosen on each. None where that is not recorded."""
        return None

    def close(self) -> None:
        """Free any weights."""


class _PredictionFile(Predictor):
    def __init__(self, model: str, config: ConfigSource, settings: Overrides, column: str | None) -> None:
        self.model, self.reading = model, parse_config(merge_settings(config, settings)).data
        self._column = column or GRADE
        if idle := keys_outside(_FOR_ANY, settings):
            raise InputError(
                f"{', '.join(idle)}: only data.* applies to a file of predictions. Leave it out."
            )

    def prepare(self, answers: Sequence[Answer], scale: Scale | None = None) -> Scale:
        with scratch_folder() as scratch:
            remote = is_remote(self.model)
            file = download(self.model, scratch) if remote else File(local_path(self.model), self.model)
            predicted, predictions = read_predictions(file, answers, self.reading, self._column)
        self._predictions = dict(zip(map(id, answers), predictions, strict=True))
        scale = scale or scale_for([a for a in answers if not a.marked_ungraded], predicted, self.reading)
        for answer in predicted:
            scale.value(answer)
        return scale

    def predictions(self, answers: Sequence[Answer]) -> list[Prediction]:
        return [self._predictions[id(answer)] for answer in answers]


class _Model(Predictor):
    grades = True

    def __init__(self, model: str, config: ConfigSource, settings: Overrides) -> None:
        self.model, self._version = model, None
        self._grader: BaseGrader | None = None
        if model.startswith("models:"):
            with reaching_mlflow():
                self._version = version_at(client(), model)
            model = uri_of(self._version.name, self._version.version)  # an alias may move meanwhile
        self._request = ModelRequest.of(model, config, settings, _FOR_ANY)
        self.reading, self.is_trained = self._request.config.data, self._request.stored is not None
        self.needs = self._request.needs

    def prepare(self, answers: Sequence[Answer], scale: Scale | None = None) -> Scale:
        self._spec = self._request.spec_for(answers, scale)
        self.tagger_version = self._spec.tagger_version
        return self._spec.scale

    def predictions(self, answers: Sequence[Answer]) -> list[Prediction]:
        self._grader = self._grader or BaseGrader(self._spec, self._request.folder, self._request.version)
        # Rounding depends on what is computed together, and a study grades its test answers apart.
        predictions: dict[int, Prediction] = {}
        for is_test in (False, True):
            part = {row: a for row, a in enumerate(answers) if a.split.startswith("test") == is_test}
            predictions |= zip(part, predictions_by(self._grader, [*part.values()]), strict=True)
        return [predictions[row] for row in range(len(answers))]

    def has_seen(self, answers: Sequence[Answer]) -> list[bool] | None:
        if not self.is_trained:
            return [False] * len(answers)
        why = f"{self.model} is no registered version"
        try:
            if self._version:
                return [*map(learnt_by(self._version).has_seen, answers)]
        except NoEvidence as error:
            why = str(error)
        log.warning("%s, so any answers that it trained on cannot be left out.", why)
        return None

    def close(self) -> None:
        self._grader = None
