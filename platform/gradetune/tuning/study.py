"""A study's folder: the record from which it is resumed, reported and synced to MLflow."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter

from ..config.loading import Settings, corners, with_overrides
from ..config.schema import ClusterConfig, Config
from ..data.answers import Answer, fingerprint
from ..data.splits import TrainingData
from ..evaluation.metrics import sign
from ..evaluation.recorded_grades import RecordedGrades
from ..planning.sizing import Sizing, chosen_settings
from ..records import Record
from ..storage import Folder
from ..training.records import TEST_SCORES, Average, Job, Trial, read_training_data, write_training_data
from .experiment import Experiment
from .selection import best_stack
from .space import COEFFICIENTS
from .staging import KeptOnNode

Command = Literal["train", "tune"]
_ANSWERS = TypeAdapter(list[Answer])
_LAYOUT, _FAILURE = "layout.json", "failure.json"
_ONE_PROCESS: Settings = {
    f"cluster.{key}": getattr(ClusterConfig(), key)
    for key in ("workers", "zero_stage", "offload_optimizer", "ray_train")
}
CLOSING_SECONDS = 30
"""To assemble the grader, load it, take the intervals and register it."""
_TO_DELIVER = 3
"""With no stack, time is kept for a trial, its refit and the test, each as long as the longest trial."""


class StudyDescription(Record):
    FILE: ClassVar[str] = "study.json"
    id: str
    name: str
    command: Command
    config: Config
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
    """How often a resume has asked for another ensemble, or a stack for more time. Each is a new grader."""
    sizes: dict[str, int] = Field(default_factory=dict)
    """For each of `stack.models`, a number in proportion to the time that it takes."""
    searched: int = 0
    """How many trials there were when a resume last changed a stack's budget."""


class Study(Experiment):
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
    def stacks(self) -> bool:
        """Whether its grader is a stack, which networks may join."""
        return self.description.command == "tune" and self.config.search.stack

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
        trained = corners(self.config, "model.name")
        return {name: commit for name, commit in self.description.revisions.items() if name in trained}

    def change(self, **fields: Any) -> None:
        """Change the description in memory. `save` stores it."""
        self.description = self.description.model_copy(update=fields)

    def save(self) -> None:
        if self.description != self._stored:
            self._stored = self.description.write(self.folder)

    def has_work(self) -> bool:
        return not self.is_finished() or bool(self.retryable())

    def progress(self) -> tuple[int, int | None, str]:
        ended = sum(trial.state != "running" for trial in self.trials())
        return ended, None if self.stacks else self.config.search.trials, "trials"

    def reopen(self) -> None:
        self.save()
        for folder, trial in self.retryable():
            trial.write(folder, state="running", reason="", lost=False)
        self._ended.clear()

    def retryable(self) -> list[tuple[Folder, Trial]]:
        """Until the grader is made, a resume tries again what the cluster lost, and failed refits."""
        winner = self.winner()
        if winner and self.test_scores(winner) is not None:
            return []
        folders = [self.trial_folder(trial.number) for trial in self.trials() if trial.lost]
        folders += [job.folder for job in (self.refit_jobs(winner) if winner else ())]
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
            trials.append(trial)
            if trial.state != "running":
                self._ended[trial.number] = trial
        return trials

    def winner(self) -> Trial | None:
        """The ended trial that is best on validation; of equals, the first that ran to its end."""
        if self.stacks:
            return best_stack(self.trials())
        direction = sign(self.config.search.metric)
        scored = [trial for trial in self.trials() if trial.state != "running" and trial.value is not None]
        return max(scored, key=lambda t: (direction * (t.value or 0), t.state == "complete"), default=None)

    def params(self, trial: Trial) -> dict[str, Any]:
        """What the search chose for a trial, the inner search's coefficients included."""
        inner = dict(zip(COEFFICIENTS, trial.best.coefficients, strict=True)) if trial.best else {}
        return trial.params | trial.limits | inner

    def job(self, trial: Trial, **more: Any) -> Job:
        config = with_overrides(self.config, trial.params | trial.limits)
        model = config.model.name or ""
        staged = self.description.staged_models.get(model)
        if "model.revision" not in trial.params:
            config = with_overrides(config, {"model.revision": self.description.revisions.get(model)})
        given: dict[str, Any] = {
            "folder": self.trial_folder(trial.number),
            "exports": self.stacks or not self.refits,
            **more,
        }
        if layout := _ONE_PROCESS if config.method == "stack" else self._layout(config, given["folder"]):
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

    def final_job(self, winner: Trial) -> Job:
        """The job whose export is registered. A stack's partners are refitted only if time allows."""
        if not self.refits or (self.stacks and not self._refits_partner(winner)):
            return self.job(winner)
        return self.job(winner, folder=self.refit_folder(winner), exports=True, refit_of=winner.best)

    def refit_folder(self, trial: Trial) -> Folder:
        return self.folder / "refits" / f"{trial.number:04d}"

    def _refits_partner(self, trial: Trial) -> bool:
        """One whose refit fails joins as it was trained."""
        stack, refit = self.winner(), Trial.read(self.refit_folder(trial))
        average = self.average(stack) if stack else None
        return bool(average and trial.number in average.refits and not (refit and refit.state == "failed"))

    def refit_jobs(self, winner: Trial) -> list[Job]:
        return [job for member in self.members(winner) if (job := self.final_job(member)).refit_of]

    def winner_folder(self, winner: Trial) -> Folder:
        """Holds `grader/` and its test scores. A study that is given more trials may find a new winner."""
        return self.folder / "winners" / f"{winner.number:04d}{self._generation}"

    def origin(self, winner: Trial) -> str:
        """Identifies the winner's grader in the registry, so that it is registered once."""
        return f"{self.description.id}/trial-{winner.number}{self._generation}"

    @property
    def _generation(self) -> str:
        return f".{self.description.generation}" * bool(self.description.generation)

    def recorded_grades(self, winner: Trial) -> RecordedGrades | None:
        """The first release kept them in the folder of the winner's last job."""
        return RecordedGrades.read(self.winner_folder(winner)) or RecordedGrades.read(
            self.final_job(winner).folder
        )

    def average(self, winner: Trial) -> Average | None:
        """None unless ensemble members were chosen for this winner."""
        return Average.read(self.winner_folder(winner))

    def members(self, winner: Trial) -> list[Trial]:
        """The winner, and then the trials that its grader averages with."""
        average = self.average(winner)
        return [winner, *(self.trials()[number] for number in (average.trials[1:] if average else ()))]

    def validation_metrics(self, winner: Trial) -> dict[str, float]:
        """Of the winner's grader, by `part.metric`."""
        assert winner.best
        return (self.average(winner) or winner.epochs[winner.best.epoch - 1]).metrics

    def test_scores(self, winner: Trial) -> dict[str, Any] | None:
        """None until the winner's grader is whole."""
        return self.winner_folder(winner).read(TEST_SCORES)

    def has_budget(self, started: int, seconds: float) -> bool:
        """Whether another trial may start. The first always may."""
        if self.stacks:  # its searcher decides, by the speeds that it measures
            return not self.is_closed()
        if minutes := self.config.search.total_minutes:
            longest = max(
                (sum(epoch.seconds for epoch in trial.epochs) for trial in self.trials()), default=0
            )
            if started and seconds + _TO_DELIVER * longest + CLOSING_SECONDS > minutes * 60:
                return False
        return started == 0 or self.within_limits(started, seconds)

    def within_limits(self, started: int, seconds: float) -> bool:
        search = self.config.search
        in_trials = search.trials is None or started < search.trials
        return in_trials and (search.minutes is None or seconds < search.minutes * 60)

    def is_closed(self) -> bool:
        """Whether a stack's partners are chosen, which ends its search."""
        return (winner := self.winner()) is not None and self.average(winner) is not None

    def is_finished(self) -> bool:
        """Whether all that needs a cluster is done."""
        trials, winner = self.trials(), self.winner()
        if any(trial.state == "running" for trial in trials) or self.has_budget(len(trials), self.seconds()):
            return False
        return winner is None or not self.finalizes or self.test_scores(winner) is not None

    def can_average(self) -> bool:
        """Whether every scored trial has kept its validation logits, and has weights or will be refitted."""
        return all(
            trial.best.logits and (self.refits or self.job(trial).export(trial.best.epoch).sealed)
            for trial in self.trials()
            if trial.best and trial.state != "failed"
        )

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
