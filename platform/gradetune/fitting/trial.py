"""Running a job, and keeping its record true whatever happens."""

import math
from collections.abc import Generator
from contextlib import closing

from ..members import LEARNERS
from ..training import collectives
from ..training.checkpoints import best_on_resume
from ..training.engine import StartEngine
from ..training.failures import OutOfTime, trial_failure
from ..training.records import Job, Trial
from ..training.speed_limit import most_seconds, require_speed


def run_trial(job: Job, start_engine: StartEngine) -> Generator[Trial, None, None]:
    """Yield the trial's record after each epoch, once it is durable.

    A failure of the trial's own is recorded, by whichever rank meets it, and raised again.
    """
    trial = collectives.broadcast(job.trial())
    if trial.state != "running":
        return
    most = collectives.broadcast(most_seconds(job) if not job.refit_of else math.inf)
    try:
        with closing(LEARNERS[job.member].fit(job, start_engine)) as epochs:
            for progress, is_last in epochs:
                if len(progress.epochs) <= len(trial.epochs) and not is_last:
                    continue  # it repeats what it had done since its last checkpoint
                require_speed(job, progress.grading_seconds or 0, most)
                changes = {
                    "epochs": progress.epochs,
                    "best": progress.best,
                    "limits": progress.limits,
                    "grading_seconds": progress.grading_seconds,
                    "path": progress.path,
                    "state": "complete" if is_last else "running",
                }
                trial = trial.model_copy(update=changes)
                if collectives.rank() == 0:
                    trial.write(job.folder)
                    _drop_outdated_exports(job, trial)
                yield trial
    except OutOfTime as error:
        trial = trial.model_copy(
            update={"state": "pruned", "reason": str(error) or "It would not end in the time left."}
        )
        yield trial.write(job.folder) if collectives.rank() == 0 else trial
    except Exception as error:
        if reason := trial_failure(error):
            trial.write(job.folder, state="failed", reason=reason)
        raise


def _drop_outdated_exports(job: Job, trial: Trial) -> None:
    """A GPU does not repeat epochs exactly, so after a restart the checkpoint's best may stay the best."""
    kept = best_on_resume(job.folder / "checkpoints") if trial.state == "running" else None
    for epoch in {*range(1, trial.best.epoch if trial.best and job.exports else 0)} - {kept}:
        job.export(epoch).remove()
