"""The registered version that an update starts from."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..config.loading import with_overrides
from ..config.schema import Config
from ..errors import GradetuneError, InputError
from ..grader.grader import BaseGrader
from ..grader.spec import GraderSpec
from ..members import LEARNERS
from ..modeling.outputs import OUTPUTS, Outputs, as_deployed, load_outputs
from ..registry.evidence import Evidence, NoEvidence
from ..registry.kept import training_files
from ..registry.learnt import learnt_by
from ..registry.models import located, uri_of, version_at
from ..registry.store import client, reaching_mlflow
from ..signals.questions import QuestionIndex
from ..training.training_set import TrainingSet


@dataclass(frozen=True)
class Parent:
    version: Any
    folder: Path
    spec: GraderSpec
    known: QuestionIndex
    learnt: QuestionIndex
    evidence: Evidence
    training: TrainingSet
    """With no answers if the version kept none. All that it learnt is then in its networks."""
    outputs: dict[str, Outputs]
    newest: int
    """The model's newest version, when this one was read."""

    @classmethod
    def of(cls, model: str) -> Self:
        if not model.startswith("models:"):
            raise InputError(
                f"{model} is no registered version, and an update needs what is stored beside one. "
                "Give models:/NAME@champion or models:/NAME/3."
            )
        with reaching_mlflow():
            version = version_at(client(), model)
            newest = int(version_at(client(), uri_of(version.name, "latest")).version)
            spec = GraderSpec.load(folder := located(uri_of(version.name, version.version))[0])
            try:
                evidence = Evidence.of_version(version)
            except NoEvidence as error:
                raise GradetuneError(
                    f"{error}, so it is not known which answers it has seen. Run `gradetune tune` on all of "
                    "them."
                ) from error
            training, outputs = None, {}
            with training_files(version) as kept:
                if kept and (training := TrainingSet.read(kept)):
                    with kept.reading() as files:
                        outputs = load_outputs(files / OUTPUTS)
        if training is None and kept:
            raise InputError(
                f"The training answers of {model} are not in {kept}, so an update would forget them. Run it "
                "where the study ran, with the same GRADETUNE_HOME, or `gradetune tune` on all the answers."
            )
        if training is None and not LEARNERS[spec.lead.kind].remembers:
            raise InputError(
                f"The training answers of {model} are not stored, so an update would forget them. It was "
                "trained with gate.keep_answers=false, or by an earlier release. Run `gradetune tune` on "
                "all the answers."
            )
        training = (
            training.upgraded() if training else TrainingSet(config=_config_of(spec, evidence), answers=())
        )
        known, learnt = QuestionIndex.load(folder), learnt_by(version, evidence)
        return cls(version, folder, spec, known, learnt, evidence, training, outputs, newest)

    def grader_of(self, version: str) -> BaseGrader:
        """The one that a file's `model_version` names. If there is none such, it may be a copy of this."""
        if version != f"{self.version.name}/{self.version.version}":
            with suppress(InputError):
                return BaseGrader.load(located(f"models:/{version}")[0])
        return BaseGrader(self.spec, self.folder, outputs=self.exact_outputs)

    @cached_property
    def exact_outputs(self) -> dict[str, Outputs]:
        """Those that it would give as it grades. They gain whatever it grades during the update."""
        return as_deployed(self.outputs)


def _config_of(spec: GraderSpec, evidence: Evidence) -> Config:
    """A version with no test answers may have been told to keep none, and then its update keeps none."""
    own = {
        "defence.enabled": False,
        "gate.max_fooled": evidence.max_fooled,
        "gate.keep_answers": None if evidence.test else False,
    }
    return with_overrides(Config(tagger=spec.tagger, nssc=spec.nssc, grade=spec.grade), own)
