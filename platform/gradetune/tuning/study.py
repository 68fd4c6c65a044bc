"""A study's folder: the record from which it is resumed, reported and synced to MLflow."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter

from ..config.loading import Settings, with_overrides
from ..config.schema import Config
from ..config.search import COEFFICIENTS
from ..data.answers import Answer, fingerprint
from ..data.splits import TrainingData
from ..evaluation.recorded_grades import RecordedGrades
from ..fitting.finalize import own_settings
from ..fitting.selection import Candidate, HeldOutAnswers, can_lead, lead
from ..members import LEARNERS, learner_of
from ..planning.sizing import Sizing, chosen_settings
from ..records import Record
from ..storage import Folder
from ..training.records import TEST_SCORES, Job, Selection, Trial, read_training_data, write_training_data
from . import formats
from .candidates import candidate, held_out_answers
from .experiment import Experiment
from .formats import StoredConfig
from .placement import ONE_PROCESS
from .staging import KeptOnNode

Command = Literal["train", "tune"]
_ANSWERS = TypeAdapter(list[Answer])
_LAYOUT, _FAILURE = "layout.json", "failure.json"


class StudyDescription(Record):
    FILE: ClassVar[str] = "study.json"
    id: str
    name: str
    command: Command
    config: StoredConfig
    data_fingerprint: str
    code_version: str
    revisions: dict[str, str] = Field(default_factory=dict)
    """The commit of each hub model, so that all nodes and all resumes train the same one."""
    staged_models: dict[str, str] = Field(default_factory=dict)
    """For each model that the user gave as a folder, its copy under `models/`."""
    sweep: str | None = None
    """The sweep that this study is a run of. `models/` is then the sweep's."""
    start: dict[str, Any] | None = None
    """Another search's best settings, which the first trial takes."""
    generation: int = 0
    """How often a resume has gone on with the search after its members were selected."""
    sizes: dict[str, int] = Field(default_factory=dict)
    """For each model, a number in proportion to the time that it takes."""
    searched: int = 0
    """How many trials there were when a resume last changed the budget."""


class Study(Experiment["Study"]):
    KIND, FOLDER = "study", "studies"

    def __init__(self, folder: Folder, description: StudyDescription) -> None:
        self.folder, self._stored = folder, description
        self.description: StudyDescription = description
        self.label = ""
        """In a sweep, what tells it from the other runs."""
        self.tags: dict[str, str] = {}
        """In a sweep, more tags for its MLflow run."""
        self._ended: dict[int, Trial] = {}
        self._layouts: dict[Folder, Settings] = {}
        self._candidates: dict[int, Candidate] = {}
        self._leads: dict[tuple[int, ...], int] = {}
        """By the numbers of the trials that it was taken from."""

    @classmethod
    def open(cls, folder: Folder) -> Self | None:
        description = StudyDescription.read(folder)
        return cls(folder, description) if description else None

    @classmethod
    def write(
        cls,
        folder: Folder,
        description: StudyDescription,
        data: TrainingData,
        test: Sequence[Answer],
        sizing: Sizing | None,
    ) -> Self:
        """The description is written last, so a study that was cut short here does not exist."""
        write_answers(folder, data, test)
        if sizing:
            sizing.write(folder)
        return cls(folder, description.write(folder))

    @property
    def command(self) -> Command:
        return self.description.command

    @property
    def config(self) -> Config:
        return self.description.config

    @property
    def refits(self) -> bool:
        return self.description.command == "tune" and self.config.search.refit

    @property
    def finalizes(self) -> bool:
        """A sweep's search only finds settings, which the sweep then trains with each seed."""
        return self.description.command == "train" or self.description.sweep is None

    @cached_property
    def sizing(self) -> Sizing | None:
        return Sizing.read(self.folder)

    def studies(self) -> list["Study"]:
        return [self]

    def hub_models(self) -> dict[str, str]:
        return self.description.revisions

    def change(self, **fields: Any) -> None:
        """Change the description in memory. `save` stores it."""
        self.description = self.description.model_copy(update=fields)

    def save(self) -> None:
        if self.description != self._stored:
            self._stored = self.description.write(self.folder)

    def has_work(self) -> bool:
        return not self.is_finished() or bool(self.retryable())

    def progress(self) -> tuple[int, int | None, str]:
        trials, planned = self.trials(), self.config.search.trials
        others = len(trials) - self._searched(trials)
        return sum(trial.state != "running" for trial in trials), planned and planned + others, "trials"

    def reopen(self) -> None:
        """A trial that goes on may change which members are best, so they are then selected again."""
        for folder, trial in self.retryable():
            trial.write(folder, state="running", reason="", lost=False)
        self._ended.clear()
        if self.is_closed() and any(trial.state == "running" for trial in self.trials()):
            self.change(generation=self.description.generation + 1)
        self.save()

    def retryable(self) -> list[tuple[Folder, Trial]]:
        """Until the grader is made, a resume tries again what the cluster lost, and failed refits."""
        winner = self.winner()
        if winner and self.test_scores(winner) is not None:
            return []
        folders = [self.trial_folder(trial.number) for trial in self.trials() if trial.lost]
        folders += map(self.refit_folder, self.members(winner) if winner else ())
        return [
            (folder, trial) for folder in folders if (trial := Trial.read(folder)) and trial.state == "failed"
        ]

    def data(self) -> TrainingData:
        return read_training_data(self.folder)

    def trial_folder(self, number: int) -> Folder:
        return self.folder / "trials" / f"{number:04d}"

    def trials(self) -> list[Trial]:
        trials: list[Trial] = []
        while trial := self._ended.get(len(trials)) or Trial.read(self.trial_folder(len(trials))):
            trials.append(trial := formats.with_member(trial, self.config))
            if trial.state != "running":
                self._ended[trial.number] = trial
        return trials

    def scored(self) -> list[Trial]:
        """The trials that have ended with a score. Complete ones come first, and so win ties."""
        ended = [trial for trial in self.trials() if trial.state != "running" and trial.value is not None]
        return sorted(ended, key=lambda trial: trial.state != "complete")

    def candidate(self, trial: Trial) -> Candidate:
        if trial.number not in self._candidates:
            self._candidates[trial.number] = candidate(trial, self.job(trial))
        return self._candidates[trial.number]

    @cached_property
    def held_out(self) -> HeldOutAnswers:
        return held_out_answers(self.data(), self.config.search)

    def winner(self) -> Trial | None:
        """The lead of its grader, or until the search has ended, the trial that would be."""
        if (number := self.closed_lead(self.description.generation)) is not None:
            return self.trials()[number]
        scored = self.scored()
        if not any(can_lead(trial.member) for trial in scored):
            return None
        if (numbers := tuple(trial.number for trial in scored)) not in self._leads:
            self._leads[numbers] = int(lead([*map(self.candidate, scored)], self.held_out).name)
        return self.trials()[self._leads[numbers]]

    def params(self, trial: Trial) -> dict[str, Any]:
        """What the search chose for a trial, the inner search's coefficients included."""
        inner = dict(zip(COEFFICIENTS, trial.best.coefficients, strict=True)) if trial.best else {}
        return trial.params | trial.limits | inner

    def registered_params(self, winner: Trial) -> dict[str, Any]:
        """Its lead's, DiffCL's of the first member that reads a tag, and the blend's layer."""
        own = own_settings([*map(self.job, self.members(winner))])
        return own | self.params(winner.model_copy(update={"best": self.selection(winner).fit}))

    def job(self, trial: Trial, **more: Any) -> Job:
        config = with_overrides(self.config, trial.params | trial.limits)
        learner = LEARNERS[formats.with_member(trial, self.config).member]
        model = config.model.name or ""
        staged = self.description.staged_models.get(model)
        if "model.revision" not in trial.params:
            config = with_overrides(config, {"model.revision": self.description.revisions.get(model)})
        given: dict[str, Any] = {
            "folder": self.trial_folder(trial.number),
            "member": learner.kind,
            "exports": not self.refits,
            "base": None if trial.base is None else self.job(self.trials()[trial.base]),
            **more,
        }
        if layout := ONE_PROCESS if learner.cross_validates else self._layout(config, given["folder"]):
            config = with_overrides(config, layout)
        models = self.folder / "models"
        if self.description.sweep:  # its folder holds `runs/KEY`
            models = KeptOnNode(self.folder.root, (*self.folder.parts[:-2], "models"))
        return Job(config, self.folder, staged_model=models / staged if staged else None, **given)

    def pin_layout(self, job: Job) -> None:
        """A checkpoint suits one layout only, so a trial keeps its own whatever a later plan would choose."""
        if layout := self._layouts.get(job.folder):
            job.folder.write(_LAYOUT, layout)

    def _layout(self, config: Config, folder: Folder) -> Settings:
        if folder not in self._layouts:
            self._layouts[folder] = folder.read(_LAYOUT) or chosen_settings(config, self.sizing)
        return self._layouts[folder]

    def has_export(self, trial: Trial) -> bool:
        return bool(trial.best and self.job(trial).export(trial.best.epoch).sealed)

    def refit_folder(self, trial: Trial) -> Folder:
        return self.folder / "refits" / f"{trial.number:04d}"

    def refit_job(self, trial: Trial) -> Job:
        return self.job(trial, folder=self.refit_folder(trial), exports=True, refit_of=trial.best)

    def refitted(self, members: Sequence[Trial]) -> list[Trial]:
        """The records of those of their refits that have begun."""
        return [refit for member in members if (refit := Trial.read(self.refit_folder(member)))]

    def final_job(self, member: Trial) -> Job:
        """The job whose export is registered: its refit, unless that failed or there was no time for it."""
        is_refitted = any(refit.state == "complete" for refit in self.refitted([member]))
        return self.refit_job(member) if is_refitted else self.job(member)

    def winner_folder(self, winner: Trial, generation: int | None = None) -> Folder:
        """Holds the selection, `grader/` and its test scores."""
        return self.folder / "winners" / f"{winner.number:04d}{self._suffix(generation)}"

    def origin(self, winner: Trial) -> str:
        """Identifies the winner's grader in the registry, so that it is registered once."""
        return f"{self.description.id}/trial-{winner.number}{self._suffix(None)}"

    def _suffix(self, generation: int | None) -> str:
        generation = self.description.generation if generation is None else generation
        return f".{generation}" * bool(generation)

    def closed_lead(self, generation: int) -> int | None:
        """The number of that generation's lead, once its members are selected."""
        for name in reversed((winners := self.folder / "winners").names()):
            number = name.partition(".")[0]
            if name == number + self._suffix(generation) and {Selection.FILE, TEST_SCORES} & {
                *(winners / name).names()
            }:
                return int(number)
        return None

    def is_closed(self) -> bool:
        return self.closed_lead(self.description.generation) is not None

    def selection(self, winner: Trial, generation: int | None = None) -> Selection:
        return Selection.read(self.winner_folder(winner, generation)) or Selection.of_one(winner)

    def members(self, winner: Trial) -> list[Trial]:
        """The winner, and then the trials that have joined it."""
        trials = self.trials()
        return [trials[number] for number in self.selection(winner).trials]

    def recorded_grades(self, winner: Trial) -> RecordedGrades | None:
        return formats.recorded_grades(self.winner_folder(winner), self.final_job(winner).folder)

    def test_scores(self, winner: Trial) -> dict[str, Any] | None:
        """None until the winner's grader is whole."""
        return self.winner_folder(winner).read(TEST_SCORES)

    def _searched(self, trials: Sequence[Trial]) -> int:
        """How many of them count toward `search.trials`."""
        return sum(trial.member == learner_of(self.config.method).kind for trial in trials)

    def is_finished(self) -> bool:
        """Whether all that needs a cluster is done."""
        trials, search = self.trials(), self.config.search
        if not trials or any(trial.state == "running" for trial in trials):
            return False
        if self.finalizes and (winner := self.winner()):
            return self.test_scores(winner) is not None
        minutes = min(filter(None, (search.minutes, search.total_minutes)), default=math.inf)
        return self._searched(trials) >= (search.trials or math.inf) or self.seconds() >= 60 * minutes

    def failure(self) -> str | None:
        """Why it has no winner, though it has ended."""
        if stopped := read_failure(self.folder):
            return stopped
        if self.is_finished() and self.winner() is None:
            return " ".join(list(dict.fromkeys(trial.reason for trial in self.trials()))[:3])
        return None

    def seconds(self) -> float:
        """Time spent searching, over all resumes."""
        return float(self.folder.read("clock.json") or 0)

    def set_seconds(self, seconds: float) -> None:
        self.folder.write("clock.json", seconds)


def read_failure(study: Folder) -> str | None:
    """Why a run of a sweep was stopped. Its study may never have been written."""
    return study.read(_FAILURE)


def write_failure(study: Folder, reason: str | None) -> None:
    study.write(_FAILURE, reason)


def write_answers(folder: Folder, data: TrainingData, test: Sequence[Answer]) -> None:
    write_training_data(folder, data)
    folder.write("test.json", _ANSWERS.dump_python(list(test), mode="json"))


def read_test_answers(study: Folder) -> list[Answer]:
    return _ANSWERS.validate_python(study.read("test.json"))


def data_fingerprint(data: TrainingData, test: Sequence[Answer]) -> str:
    return fingerprint([*data.train, *data.validation, *test])
