"""Studies as MLflow shows them: a parent run for each, and a child run for each trial.

Only the driver writes to MLflow, and only what the study's folder already holds. So trials need no
access to the server, and whatever it missed is sent when it is next reached.
"""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from ..config.loading import settings_of
from ..config.search import COEFFICIENTS, THRESHOLDS
from ..errors import InputError, first_line
from ..evaluation.metrics import METRICS, sign
from ..members import LEARNERS
from ..registry.card import as_text
from ..registry.tracking import NOTE, MlflowRun, Status, Tracker, View
from ..signals.tagger import Tagger
from ..training.records import Trial
from .findings import Findings
from .labels import brief, described
from .staging import models_of
from .study import Study

log = logging.getLogger(__name__)
_SENT = "mirrored.json"
"""Marks a finished run of a sweep that MLflow has in full, so that a resume need not ask."""
_TELLING = ("loss.lambda", "loss.tau", "train.learning_rate", "train.epochs")
_IN_A_NAME, _LONGEST_NAME = 3, 200
_STATUS: dict[str, Status] = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class MlflowSync:
    def __init__(self) -> None:
        self._trackers: dict[Study, Tracker] = {}
        self._closed: set[tuple[Study, int | None]] = set()
        """Trials, and with None whole studies, that have ended and that MLflow has in full."""
        self._reachable = True

    def sync(self, studies: Iterable[Study], unfinished: Status = "RUNNING") -> None:
        """Bring all runs up to date. A sweep's run ends with its trials, a single study once registered."""
        for study in studies:
            if not study.description.sweep:
                self.log(study, unfinished)
            elif (study, None) not in self._closed:
                status: Status = (
                    "FAILED" if study.failure() else "FINISHED" if study.is_finished() else unfinished
                )
                if status != "FINISHED" or not study.folder.read(_SENT):
                    self.log(study, status)
                if status == "FINISHED":
                    study.folder.write(_SENT, "complete")
                if status != unfinished:
                    self._closed.add((study, None))

    def try_sync(self, studies: Iterable[Study], unfinished: Status = "RUNNING") -> None:
        try:
            self.sync(studies, unfinished)
        except Exception as error:
            if self._reachable:
                log.warning(
                    "MLflow is not up to date (%s). It will be sent what it misses.", first_line(error)
                )
            self._reachable = False
            self._trackers.clear()  # after a failed call, what the server holds is unknown
        else:
            self._reachable = True

    def log(
        self,
        study: Study,
        status: Status = "RUNNING",
        more_tags: Mapping[str, Any] | None = None,
        findings: Findings | None = None,
    ) -> str:
        """Send one study, and return its parent run's id. An unfinished trial takes `status` too."""
        about = study.description
        tracker = self._trackers.setdefault(study, Tracker(about.name, about.id, _view(study)))
        tags = {"data_fingerprint": about.data_fingerprint, "code_version": about.code_version}
        own = tags | study.tags | {"study_folder": str(study.folder)}
        # What is searched has no one value. The tags `best.*` get the grader's, which a resume can change.
        fixed = {
            k: v for k, v in settings_of(about.config).items() if k not in (about.config.search.space or ())
        }
        parent = MlflowRun("study", study.label or about.name, "RUNNING", fixed, own)
        parent_id, trials = tracker.log(parent), study.trials()
        heads = MlflowRun("heads", "DiffCL heads", status, {}, {})
        heads_id = tracker.log(heads, parent_id) if any(trial.screening for trial in trials) else None
        for trial in trials:
            if (study, trial.number) not in self._closed and not (
                trial.screening and trial.state == "running"
            ):
                if trial.screening:
                    tracker.log(_head(study, trial), heads_id)
                else:
                    tracker.log(_child(study, trial, tags, status), parent_id)
                if trial.state != "running":
                    self._closed.add((study, trial.number))
        if findings and findings.findings:
            tracker.log(_with_findings(parent, findings))
        if status != "RUNNING":
            tracker.log(parent._replace(status=status, tags=more_tags or {}, metrics=_final_metrics(study)))
        return parent_id


def _final_metrics(study: Study) -> dict[str, float]:
    winner = study.winner()
    if not (winner and winner.best and study.is_finished()):
        return {}
    return (
        study.selection(winner).metrics
        | {"best_value": winner.best.value}
        | {
            f"{split}.{metric}": scores[metric]
            for split, scores in (study.test_scores(winner) or {}).items()
            for metric in METRICS
            if scores[metric] is not None
        }
    )


def _run_name(study: Study, trial: Trial) -> str:
    """Its number, and the first few settings in which the study's trials can differ."""
    own = {key: value for key, value in trial.params.items() if key not in ("method", "model.name")}
    first = sorted(own, key=lambda key: _TELLING.index(key) if key in _TELLING else len(_TELLING))[
        :_IN_A_NAME
    ]
    model = [described(study, trial)] * (
        "model.name" in trial.params or LEARNERS[trial.member].cross_validates
    )
    settings = (f"{key.rpartition('.')[2]}={brief(own[key])}" for key in first)
    return " ".join([f"trial-{trial.number}", *["paper"] * trial.baseline, *model, *settings])[:_LONGEST_NAME]


def _view(study: Study) -> View:
    """The scores, best first, and the settings that are searched."""
    search = study.config.search
    searched = dict.fromkeys(
        [
            *["model.name"] * (len(models_of(study.config)) > 1),
            *(search.space or ()),
            *(k for t in search.first_trials for k in t),
        ]
    )
    if study.config.head.trials:  # the networks' dimensions would push these out of sight
        searched = {key: None for key in searched if key.startswith(("loss.", THRESHOLDS))}
    scores = [
        "best_value",
        f"validation.{search.metric}",
        *["blend.log_loss"] * bool(study.config.head.trials),
    ]
    columns = [*(f"metrics.`{key}`" for key in scores), *(f"params.`{key}`" for key in searched)]
    return View([*columns, "tags.`state`"], ascending=sign(search.metric) < 0)


def _with_findings(parent: MlflowRun, found: Findings) -> MlflowRun:
    """The sentences become its description, and each effect three metrics for each measure."""
    note = "\n\n".join(f"**{one.question}** {as_text(one.answer)}" for one in found.findings)
    metrics = {
        f"effect/{one.member}/{one.setting}/{one.questions}/{measure}/{end}": value
        for one in reversed(found.effects)  # of several of a kind, the first is the search's own
        for measure in ("log_loss", "accuracy")
        for end, value in getattr(one, measure)
    }
    return parent._replace(tags={NOTE: note}, metrics=metrics)


def _head(study: Study, trial: Trial) -> MlflowRun:
    """With its own settings alone, since there are hundreds."""
    assert trial.screening
    scores = trial.screening
    tags = {"state": trial.state, "reason": trial.reason, "trial": str(trial.number), "member": trial.member}
    metrics = {"blend.log_loss": scores.log_loss, f"blend.{study.config.search.metric}": scores.value or 0.0}
    # A pruned head's scores are of other answers, and would sort among the rest as if they compared.
    metrics = {"folds": scores.folds} | (metrics if trial.state == "complete" else {})
    name, status = _run_name(study, trial), _STATUS[trial.state]
    return MlflowRun(f"trial-{trial.number}", name, status, trial.params, tags, metrics=metrics)


def _child(study: Study, trial: Trial, tags: dict[str, str], unfinished: Status) -> MlflowRun:
    try:
        config = study.job(trial).config
        tags = tags | {"tagger_version": Tagger(config.tagger).version}
    except InputError:  # its values do not go together, so it never had a tagger
        config = study.config
    params, ended = settings_of(config) | study.params(trial), trial.state != "running"
    if not LEARNERS[trial.member].reads_tag:  # beside its score, they would pass for its settings
        params = {
            key: value for key, value in params.items() if not key.startswith(("loss.", "head.", THRESHOLDS))
        }
    if not ended:  # the inner search, or the time left, may yet change these
        open_keys = (
            *COEFFICIENTS,
            *("train.epochs", "stack.answers") * bool(study.config.search.total_minutes),
        )
        params = {key: value for key, value in params.items() if key not in open_keys}
    curves = [
        {f"train.{name}": value for name, value in epoch.losses.items()}
        | epoch.metrics
        | {"objective": epoch.value or 0.0, "seconds": epoch.seconds}
        for epoch in trial.epochs
    ]
    more = {"state": trial.state, "reason": trial.reason, "baseline": str(trial.baseline).lower()}
    more |= {"trial": str(trial.number), "member": trial.member}
    more |= {"path": trial.path} if trial.path else {}
    return MlflowRun(
        key=f"trial-{trial.number}",
        name=_run_name(study, trial),
        status=_STATUS.get(trial.state, unfinished),
        params=params,
        tags=tags | more,
        curves=curves,
        metrics={"best_value": trial.best.value, "best_epoch": trial.best.epoch}
        if ended and trial.best
        else {},
    )
