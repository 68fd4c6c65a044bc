"""Grading or encoding batches of answers on a cluster's workers, with Ray Data.

The grader and the batches pass through `cluster.storage`, so that neither the driver nor Ray's object
store ever holds the whole input, and no node needs to reach the input file or the registry.
"""

import json
import logging
import os
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..config.schema import ClusterConfig
from ..data.answers import Answer
from ..errors import GradetuneError, InputError, first_line
from ..evaluation.predictions import Prediction, as_predictions
from ..grader.grader import BaseGrader, Graded, copy_grader
from ..grader.spec import VERSION, GraderSpec
from ..modeling.feature_store import SHARED
from ..storage import Folder, is_abandoned, partial_name, state_folder, write_atomically
from ..training.encoding import Chunks
from ..training.records import Job
from ..training.stop_signal import has_stop_signal
from .connection import connected
from .layout import lay_out, read_capacity
from .worker import prepare_process

log = logging.getLogger(__name__)
_ANSWERS, _SPREAD = TypeAdapter(list[Answer]), 256
Work = Callable[[int], Any]
"""From a batch's number to its result, which JSON can hold."""


@contextmanager
def grading_on_cluster(
    spec: GraderSpec,
    folder: Path | None,
    version: str | None,
    batches: Iterable[list[Answer]],
    config: ClusterConfig,
    workers: int | None,
    counts: dict[str, Any],
) -> Iterator[Iterator[list[Graded]]]:
    """Each batch's grades, in order. `counts["workers"]` becomes the number of processes that graded."""
    staging = state_folder(config.storage, ".grading")
    staged = staging / partial_name()
    with ExitStack() as stack:
        stack.enter_context(connected())
        capacity = read_capacity()
        on_gpus = capacity.on_gpus(config)
        fitting = capacity.workers(
            config.cpus_per_worker or (1 if on_gpus else 2), on_gpus * (config.gpus_per_worker or 1)
        )
        layout, _ = lay_out(config.model_copy(update={"workers": workers or max(fitting, 1)}), capacity, 1, 1)
        stack.callback(staged.remove)  # students' answers do not stay behind
        try:
            for left_by_a_kill in filter(is_abandoned, staging.names()):
                (staging / left_by_a_kill).remove()
            _stage_grader(spec, folder, version, staged / "grader")
            count = 0
            for count, batch in enumerate(batches, start=1):
                staged.write(f"{count - 1}.json", [vars(answer) for answer in batch])  # with `same_quiz`
        except OSError as error:
            raise InputError(
                f"Cannot write to {staged} ({first_line(error)}). Check cluster.storage."
            ) from error
        log.info("Grading %d batches on %d workers.", count, min(layout.workers, count))
        results = stack.enter_context(closing(on_workers(partial(_Grading, staged), count, layout, counts)))
        yield ([Graded(**columns) for columns in batch] for batch in results)


def predictions_on_cluster(
    layout: ClusterConfig, spec: GraderSpec, folder: Path, answers: Sequence[Answer]
) -> tuple[list[Prediction], float]:
    """With the seconds that the workers spent on them together."""
    counts: dict[str, Any] = {}
    batches = (list(answers[start : start + _SPREAD]) for start in range(0, len(answers), _SPREAD))
    with grading_on_cluster(spec, folder, None, batches, layout, layout.workers, counts) as graded:
        return as_predictions(spec, [one for batch in graded for one in batch]), counts["seconds"]


def fill_feature_store(job: Job, layout: ClusterConfig, features: str) -> None:
    """With what the job's frozen model will read, until its deadline. `features` is the shared store."""
    chunks = on_workers(partial(_chunks, job, features), len(Chunks(job)), layout, {})
    with suppress(GradetuneError), closing(chunks):  # the trial meets any fault again, and says why
        for _ in chunks:
            if job.seconds_left(0) < 0 or has_stop_signal(job.study):
                return


def _chunks(job: Job, features: str) -> Chunks:
    os.environ[SHARED] = features
    return Chunks(job)


def _stage_grader(spec: GraderSpec, folder: Path | None, version: str | None, target: Folder) -> None:
    with target.writing() as path:
        copy_grader(spec, folder, path)  # with this run's settings for review
        if version:
            write_atomically(path / VERSION, version.encode())


def on_workers(
    start: Callable[[], Work], batches: int, layout: ClusterConfig, counts: dict[str, Any]
) -> Generator[Any, None, None]:
    """Each batch's result, in order. Each worker calls `start` once. `counts` gets workers and seconds."""
    import ray.data

    workers = min(layout.workers, batches)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    numbers = ray.data.from_items(
        [{"batch": number} for number in range(batches)], override_num_blocks=batches
    )
    context = numbers.context
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    graded = numbers.map(
        _Worker,
        fn_constructor_args=(start, layout),
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
        num_cpus=layout.cpus_per_worker,
        num_gpus=layout.gpus_per_worker,
    )
    seen = set()
    try:
        for number, row in enumerate(graded.iter_rows()):
            result = json.loads(row["result"])
            if "error" in result:
                raise (InputError if result["bad_input"] else GradetuneError)(result["error"])
            if row["batch"] != number:
                raise GradetuneError("Ray returned the batches out of order. Grade without --cluster.")
            seen.add(result["worker"])
            counts |= {"workers": len(seen), "seconds": counts.get("seconds", 0) + result["seconds"]}
            yield result["value"]
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        raise GradetuneError(
            f"A worker failed ({first_line(cause)}), and nothing was written. See Ray's logs."
        ) from error


class _Worker:
    def __init__(self, start: Callable[[], Work], layout: ClusterConfig) -> None:
        prepare_process(layout)
        self._start, self._name = start, uuid.uuid4().hex
        self._work: Work | None = None

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        result: dict[str, Any]
        try:
            if self._work is None:
                self._work = self._start()
            began, value = time.monotonic(), self._work(row["batch"])
            result = {"value": value, "worker": self._name, "seconds": time.monotonic() - began}
        except GradetuneError as error:  # Ray would bury the message in a traceback
            result = {"error": str(error), "bad_input": isinstance(error, InputError)}
        return {"batch": row["batch"], "result": json.dumps(result)}


class _Grading:
    def __init__(self, staged: Folder) -> None:
        if not staged.names():
            raise InputError(
                f"A node of the cluster cannot see {staged}. Set cluster.storage to a shared path "
                "or an s3:// URI that every node can read."
            )
        self._staged, self._files = staged, ExitStack()
        self._grader = BaseGrader.load(self._files.enter_context((staged / "grader").reading()))

    def __call__(self, batch: int) -> list[dict[str, Any]]:
        answers = _ANSWERS.validate_python(self._staged.read(f"{batch}.json"))
        return [vars(one) for one in self._grader.grade(answers)]
