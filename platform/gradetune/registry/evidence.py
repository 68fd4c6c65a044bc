"""What the gate must know of a version, kept in MLflow so that it needs no study folder.

It is stored beside the model's files, so whoever deploys the model gets none of it. Unless asked, MLflow's
copy has no student's text, and a whole one is kept with the version's answers.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

from ..data.answers import Answer
from ..errors import GradetuneError, UnknownFormat, first_line
from ..evaluation.metrics import METRICS
from ..evaluation.recorded_grades import RecordedGrades
from ..records import Record
from ..signals.questions import QuestionIndex
from ..storage import StorageClosed, scratch_folder
from .kept import kept_folder
from .store import fetched, shown

EVIDENCE_TAG, SCORES_TAG = "gradetune.evidence", "gradetune.scores"


def rows_to_judge_by(answers: Sequence[Answer]) -> list[int]:
    """The test splits of data that has any, and otherwise all of it."""
    test = [row for row, answer in enumerate(answers) if answer.split.startswith("test")]
    return test or list(range(len(answers)))


class Evidence(Record):
    FILE: ClassVar[str] = "evidence.json"
    NEWEST_FORMAT: ClassVar[int] = 2
    salt: str = ""
    """The same for a version and all its updates."""
    seen: tuple[str, ...]
    """The salted `row_hash` of each answer that it was trained or chosen on."""
    questions: tuple[Answer, ...] = ()
    """Those of the answers that it has seen."""
    test: tuple[Answer, ...]
    record: RecordedGrades
    scores: dict[str, dict[str, float | None]]
    max_fooled: float | None = None
    """The `gate.max_fooled` that it was trained with."""

    @classmethod
    def of(
        cls,
        learnt: QuestionIndex,
        test: Sequence[Answer],
        record: RecordedGrades,
        scores: Mapping[str, Mapping[str, Any]],
        max_fooled: float | None = None,
    ) -> Self:
        """Students' ids and raters' scores are never kept."""
        bare = (
            replace(answer, id="", origin=f"Stored test answer {number}", ratings=(), grade_columns=())
            for number, answer in enumerate(test, start=1)
        )
        return cls(
            format=cls.NEWEST_FORMAT,
            salt=learnt.salt,
            seen=sorted(learnt.seen),
            questions=[
                q if q.reference_answer else replace(q, other_references=()) for q in learnt.questions
            ],
            test=tuple(bare),
            record=record,
            scores={split: {metric: part[metric] for metric in METRICS} for split, part in scores.items()},
            max_fooled=max_fooled,
        )

    def without_students(self) -> Self:
        return self.model_copy(update={"test": (), "record": self.record.without_students()})

    def store(self, mlflow: Any, run_id: str, name: str) -> dict[str, str]:
        """Upload it, and return the tags that lead from the version to it."""
        with scratch_folder() as scratch:
            file = scratch / f"{name}.json"
            file.write_text(self.model_dump_json(), encoding="utf-8")
            mlflow.log_artifact(run_id, str(file), "evidence")
        return {
            EVIDENCE_TAG: f"{mlflow.get_run(run_id).info.artifact_uri}/evidence/{file.name}",
            SCORES_TAG: json.dumps(self.scores),
        }

    @classmethod
    def of_version(cls, version: Any) -> Self:
        """Raises `NoEvidence` if the version has none, or if it is gone or damaged."""
        if (uri := version.tags.get(EVIDENCE_TAG)) is None:
            raise NoEvidence(f"Version {version.version} was registered without evidence")
        with suppress(OSError, StorageClosed):  # this machine cannot reach it
            if (folder := kept_folder(version.tags)) and (whole := cls.read(folder)):
                return whole
        try:
            with fetched(uri) as file:
                return cls.parse(file.read_bytes(), shown(uri))
        except UnknownFormat:
            raise
        except Exception as error:  # each artifact store has exceptions of its own
            raise NoEvidence(
                shown(f"The evidence of version {version.version} cannot be read ({first_line(error)})")
            ) from error


class NoEvidence(GradetuneError):
    """The message is the first half of a sentence, for the caller to say what follows from it."""
