"""Registering a finished study's winner, and finding the study of a registered version again."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ..config.loading import Settings, with_overrides
from ..config.schema import Config
from ..config.search import THRESHOLDS
from ..data.answers import Answer
from ..environment import home
from ..errors import GradetuneError, InputError, first_line
from ..evaluation.metrics import METRICS
from ..evaluation.probes import fooled_shares, probe_results
from ..evaluation.recorded_grades import RecordedGrades
from ..grader.formats import SPEC
from ..members import LEARNERS
from ..promotion.checks import fooled
from ..registry.card import model_card
from ..registry.evidence import Evidence
from ..registry.models import PARENT_TAG, register, study_of, uri_of, version_at
from ..registry.packaging import code_version
from ..registry.store import client, reaching_mlflow, shown, tracking_uri
from ..signals.questions import QuestionIndex
from ..signals.tagger import Tagger
from ..storage import Folder
from ..training.records import Trial
from ..training.training_set import TRAINING_SET
from .findings import Findings
from .labels import described, model_label
from .mlflow_sync import MlflowSync
from .study import Study, read_test_answers

log = logging.getLogger(__name__)


def register_winner(study: Study, mlflow: MlflowSync) -> dict[str, Any]:
    """Safe to repeat: a winner is registered once."""
    about, winner, trials = study.description, study.winner(), study.trials()
    if winner is None or winner.best is None:
        reasons = dict.fromkeys(trial.reason for trial in trials)
        raise GradetuneError(
            "\n  ".join(["Every trial failed, so nothing was registered.", *list(reasons)[:5]])
        )
    metrics: dict[str, dict[str, Any]] = {}
    selection = study.selection(winner)
    for key, value in selection.metrics.items():
        part, _, metric = key.partition(".")
        metrics.setdefault(part, dict.fromkeys(METRICS))[metric] = value
    metrics |= study.test_scores(winner) or {}
    chosen, findings = (
        study.registered_params(winner),
        Findings.read(study.winner_folder(winner)) or Findings(),
    )
    config = with_overrides(study.job(winner).config, chosen | _own_tagger(study, winner))
    tags = {
        "tagger_version": Tagger(config.tagger).version,
        "data_fingerprint": about.data_fingerprint,
        "code_version": code_version(),  # of the code that the model carries, even after an upgrade
        "method": config.method,
        "base_model": config.model.name or "",
        "trial": str(winner.number),
    }
    if others := study.members(winner)[1:]:
        tags["averaged_with"] = "; ".join(_described(study, member) for member in others)
    grader = study.winner_folder(winner) / "grader"
    evidence, card = _evidence_and_card(study, winner, config, chosen, tags)
    with reaching_mlflow(f"The finished grader is in {grader}."):
        run_id = mlflow.log(study)
        version = register(
            about.name,
            study.origin(winner),
            run_id,
            grader,
            tags,
            evidence,
            card,
            study.winner_folder(winner) / TRAINING_SET,
            study.config,
        )
        best = {f"best.{key}": value for key, value in chosen.items()}
        mlflow.log(study, "FINISHED", tags | best | {THRESHOLDS: config.tagger.thresholds}, findings)
    record = study.recorded_grades(winner)
    outcome = {
        "name": about.name,
        "run_id": run_id,
        "model_uri": f"models:/{about.name}/{version}",
        "version": version,
        "tagger_version": tags["tagger_version"],
        "metrics": metrics,
        "tracking_uri": shown(tracking_uri()),
        "grader_folder": str(grader),
        **(record.of_review() if record else {"review": {}}),
    }
    if about.command == "train":
        return outcome
    return outcome | {
        "study": about.name,
        "study_id": about.id,
        "metric": config.search.metric,
        "best_trial": winner.number,
        "best_params": chosen,
        "best_value": winner.value,
        "averaged_trials": list(selection.trials) if selection.weights else [],
        "members": members(study, winner),
        **findings.model_dump(mode="json", exclude={"format"}),
        "trials": [
            {
                "number": trial.number,
                "params": study.params(trial),
                "value": trial.screening.value if trial.screening else trial.value,
                "screening": trial.screening and trial.screening.model_dump(),
                "state": trial.state,
                "reason": trial.reason or None,
                "baseline": trial.baseline,
                "epochs": len(trial.epochs),
                "model": described(study, trial),
                "member": trial.member,
            }
            for trial in trials
        ],
    }


def members(study: Study, winner: Trial) -> list[dict[str, Any]]:
    """In the order in which they joined, each with the validation scores of the blend so far.

    Where a slower lead has replaced the first trial, that stands first, to show what the time has bought.
    """
    first, steps = (
        study.trials()[0],
        list(zip(study.members(winner), study.selection(winner).steps, strict=False)),
    )
    if (
        first != winner
        and first.best
        and first.member == winner.member
        and LEARNERS[first.member].cross_validates
    ):
        steps.insert(0, (first, first.epochs[0].metrics))
    part = study.config.search.validation_part
    return [
        {
            "trial": trial.number,
            "member": described(study, trial),
            "value": metrics.get(f"{part}.{study.config.search.metric}"),
            "log_loss": metrics.get(f"{part}.log_loss"),
            "seconds_per_answer": trial.grading_seconds,
        }
        for trial, metrics in steps
    ]


def _own_tagger(study: Study, winner: Trial) -> Settings:
    """As the grader has stored it."""
    with (study.winner_folder(winner) / "grader").reading(lambda name: name == SPEC) as folder:
        return {THRESHOLDS: json.loads((folder / SPEC).read_bytes())["tagger"]["thresholds"]}


def _described(study: Study, trial: Trial) -> str:
    config = study.job(trial).config
    if LEARNERS[trial.member].cross_validates:
        return f"trial {trial.number}, the {described(study, trial)}"
    return f"trial {trial.number} on {model_label(config)}, tagger {Tagger(config.tagger).version}"


def _evidence_and_card(
    study: Study, winner: Trial, config: Config, chosen: Settings, tags: dict[str, str]
) -> tuple[Evidence, str]:
    """The winner's evidence for the gate, and its model card. Nothing is graded for them."""
    data, scores = study.data(), study.test_scores(winner) or {}
    if (record := study.recorded_grades(winner)) is None:
        raise GradetuneError(f"The winner's grades are gone from {study.folder}. Restore it, or start anew.")
    test, learnt = read_test_answers(study.folder), QuestionIndex().having_seen(data.merged().train)
    probes = probe_results(record.probes, record.probe_marks, data.scale)
    limit = config.gate.max_fooled
    if limit is not None and fooled_shares(probes) and (check := fooled(probes, limit)).blocks:
        log.warning("The gate will refuse this grader. %s", check.detail)
    promises = [promise.text for promise in record.promises.values()]
    return (
        Evidence.of(learnt, test, record, scores, config.gate.max_fooled),
        model_card(
            study.description.name,
            tags,
            config,
            data,
            study.refits,
            scores,
            probes,
            promises,
            chosen,
        ),
    )


class NoStudy(InputError):
    """A version's study was moved or deleted."""


@dataclass(frozen=True)
class Origin:
    """A registered version, with the study and the trial that it came from, perhaps through updates."""

    version: Any
    study: Study
    winner: Trial

    @classmethod
    def find(cls, name: str, version: int | str, storage: str | None) -> Self:
        """The study is looked for in `storage`, then where its run says it was written."""
        with reaching_mlflow():
            mlflow = client()
            found = version_at(mlflow, uri_of(name, version))
            if (first := study_of(mlflow, found)) is None:
                raise NoStudy(
                    f"The first version from which {name} version {found.version} descends was deleted, so "
                    "its study is not known. The version still has its card and `gradetune evaluate`."
                )
            run_id, _, origin = first.partition(" ")
            identity, _, trial = origin.rpartition("/trial-")
            trial, _, generation = trial.partition(".")
            if not (identity and trial.isdecimal()):
                raise InputError(
                    f"Version {found.version} of {name} came from no study, so there is nothing to report. "
                    "`gradetune evaluate` can score it."
                )
            run = mlflow.get_run(run_id).data
        written = run.tags.get("study_folder", "")
        # Only the setting keeps the options of an s3:// URI.
        given = run.params.get("cluster.storage", "null")
        roots = [Folder.at(root) for root in (storage, given != "null" and given, home()) if root]
        folders = [root / "studies" / name / identity for root in roots]
        folders += [
            root / written.removeprefix(f"{root}/") for root in roots if written.startswith(f"{root}/")
        ]
        for folder in [*folders, *([Folder.at(written)] if written.startswith("/") else [])]:
            study = _open_study(folder)
            if (
                study
                and study.description.id == identity
                and (winner := Trial.read(study.trial_folder(int(trial))))
            ):
                study.change(generation=int(generation or 0))
                return cls(found, study, study.trials()[winner.number])
        raise NoStudy(
            f"The study of {name} version {found.version} is not at {written}. If it was moved, give "
            "cluster.storage=FOLDER. Without it, the version still has its card and `gradetune evaluate`."
        )

    @property
    def uri(self) -> str:
        return uri_of(self.version.name, self.version.version)

    @property
    def parent(self) -> str | None:
        """The version that this one is an update of."""
        return self.version.tags.get(PARENT_TAG)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence.of_version(self.version)

    def recorded_grades(self) -> RecordedGrades | None:
        return self._evidence.record if self.parent else self.study.recorded_grades(self.winner)

    def test_answers(self) -> list[Answer]:
        return [*self._evidence.test] if self.parent else read_test_answers(self.study.folder)


def _open_study(folder: Folder) -> Study | None:
    try:
        return Study.open(folder)
    except OSError as error:
        raise GradetuneError(
            f"Cannot read the study in {folder} ({first_line(error)}). Check your access to it, or give a "
            "copy's cluster.storage."
        ) from error
