"""The registered version that an update starts from."""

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
from ..modeling.outputs import Outputs, as_deployed
from ..registry.evidence import Evidence, NoEvidence
from ..registry.kept import kept_folder, training_set_of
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
    def of(cls, model: str, to_update: bool = True) -> Self:
        if not model.startswith("models:"):
            raise InputError(
                f"{model} is no registered version, and only those have their training answers stored. "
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
            training, outputs = training_set_of(version, with_outputs=True)
        so = "so an update would forget them" if to_update else "so they cannot be listed"
        if training is None and (kept := kept_folder(version.tags)):
            raise InputError(
                f"The training answers of {model} are not in {kept}, {so}. Run it where the study ran, with "
                "the same GRADETUNE_HOME, or `gradetune tune` on all the answers."
            )
        if training is None and not (to_update and LEARNERS[spec.lead.kind].remembers):
            raise InputError(
                f"The training answers of {model} are not stored, {so}. It was trained with "
                "gate.keep_answers=false, or by an earlier release. Run `gradetune tune` on all the answers."
            )
        training = (
            training.upgraded() if training else TrainingSet(config=_config_of(spec, evidence), answers=())
        )
        known, learnt = QuestionIndex.load(folder), learnt_by(version, evidence)
        return cls(version, folder, spec, known, learnt, evidence, training, outputs, newest)

    @property
    def name(self) -> str:
        return f"{self.version.name}/{self.version.version}"

    def grader(self) -> BaseGrader:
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
