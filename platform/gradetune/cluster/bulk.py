"""Grading batches of answers on a cluster's workers, with Ray Data.

The grader and the batches pass through `cluster.storage`, so that neither the driver nor Ray's object
store ever holds the whole input, and no node needs to reach the input file or the registry.
"""

import json
import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..config.schema import ClusterConfig
from ..data.answers import Answer
from ..errors import GradetuneError, InputError, first_line
from ..grader.grader import BaseGrader, Graded, copy_grader
from ..grader.spec import VERSION, GraderSpec
from ..storage import Folder, is_abandoned, partial_name, state_folder, write_atomically
from .connection import connected
from .layout import lay_out, read_capacity

log = logging.getLogger(__name__)
_ANSWERS = TypeAdapter(list[Answer])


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
        results = _run(staged, count, layout, counts)
        stack.callback(results.close)
        yield results


def _stage_grader(spec: GraderSpec, folder: Path | None, version: str | None, target: Folder) -> None:
    with target.writing() as path:
        copy_grader(spec, folder, path)  # with this run's settings for review
        if version:
            write_atomically(path / VERSION, version.encode())


def _run(staged: Folder, batches: int, layout: ClusterConfig, counts: dict[str, Any]) -> Any:
    import ray.data

    workers = min(layout.workers, batches)
    log.info("Grading %d batches on %d workers.", batches, workers)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    numbers = ray.data.from_items(
        [{"batch": number} for number in range(batches)], override_num_blocks=batches
    )
    context = numbers.context
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    graded = numbers.map(
        _Worker,
        fn_constructor_args=(staged, layout.cpus_per_worker),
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
            counts["workers"] = len(seen)
            yield [Graded(**columns) for columns in result["graded"]]
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        raise GradetuneError(
            f"A worker failed ({first_line(cause)}), and nothing was written. See Ray's logs."
        ) from error


class _Worker:
    def __init__(self, staged: Folder, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.staged, self.name = staged, uuid.uuid4().hex
        self.grader: BaseGrader | None = None
        self._files = ExitStack()

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        result: dict[str, Any]
        try:
            result = {"graded": [vars(one) for one in self._grade(row["batch"])], "worker": self.name}
        except GradetuneError as error:  # Ray would bury the message in a traceback
            result = {"error": str(error), "bad_input": isinstance(error, InputError)}
        return {"batch": row["batch"], "result": json.dumps(result)}

    def _grade(self, batch: int) -> list[Graded]:
        if (stored := self.staged.read(f"{batch}.json")) is None:
            raise InputError(
                f"A node of the cluster cannot see {self.staged}. Set cluster.storage to a shared path "
                "or an s3:// URI that every node can read."
            )
        if self.grader is None:
            self.grader = BaseGrader.load(self._files.enter_context((self.staged / "grader").reading()))
        return self.grader.grade(_ANSWERS.validate_python(stored))
