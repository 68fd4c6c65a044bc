"""A replica: it holds the grader, grades many requests at once, and follows the alias."""

import asyncio
import hashlib
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

from ..cluster.worker import hide_gpus
from ..config.schema import ServeConfig
from ..data.answers import Answer
from ..environment import home
from ..errors import GradetuneError, InputError, first_line
from ..grader.grader import BaseGrader, Graded, graded_columns, with_review_share
from ..grader.spec import GraderSpec
from ..registry.models import located, uri_of, version_at
from ..registry.store import client, reaching_mlflow, shown
from ..reviewing.similar import Precedents
from ..signals.questions import Recognised
from ..storage import Folder
from .loopback import keep_on_loopback
from .payload import Payload, Reply, own_fields

log = logging.getLogger(__name__)
_RETRY_SECONDS = 60
"""Before a version that failed to load is tried again."""


class Replica:
    def __init__(
        self, model: str, login: Mapping[str, str], threads: int, config: ServeConfig, on_cpus: bool = False
    ) -> None:
        """`model` is an MLflow URI or a grader's folder, and `login` the variables that lead to MLflow."""
        if on_cpus:
            hide_gpus()
        import torch

        keep_on_loopback()
        torch.set_num_threads(threads)
        os.environ.update(login)
        tracking_uri, self._most_seconds, self._due = (
            login["MLFLOW_TRACKING_URI"],
            config.request_seconds,
            inf,
        )
        self._model, self._problem = model, ""
        self._quotes, self._precedents = (
            config.similar_answers and model.startswith("models:"),
            lru_cache(1)(Precedents.of),
        )
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        self._failed: dict[str, float] = {}
        self._memory = Folder.at(home()) / "serving"
        self._remembered = f"{hashlib.sha256(f'{tracking_uri} {model}'.encode()).hexdigest()[:16]}.json"
        if not model.startswith(("models:", "runs:")):
            self._grader = _warmed(Path(model), None)
            return
        try:
            self._grader = self._load(self._resolved())
        except Exception as error:
            # If MLflow is down, or the alias is broken, a replica that starts again serves what it did.
            if not (last := self._memory.read(self._remembered)):
                raise
            self._grader, self._problem = _warmed(Path(last["folder"]), last["version"]), _told(error)
        if model.startswith("models:") and not model.rpartition("/")[2].isdecimal():
            threading.Thread(target=self._follow, args=(config.poll_seconds,), daemon=True).start()

    async def check_health(self) -> None:
        """Ray Serve replaces a replica that fails this."""
        if time.monotonic() > self._due:
            raise GradetuneError("A batch has taken longer than serve.request_seconds.")

    async def state(self) -> dict[str, Any]:
        await self.check_health()
        return {
            "model_version": self._grader.version,
            "problem": self._problem or None,
            "process": os.getpid(),
        }

    async def grade(self, payloads: Sequence[Payload]) -> list[Reply]:
        """In a thread, so that the replica answers health checks meanwhile."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._in_time, payloads)

    def _in_time(self, payloads: Sequence[Payload]) -> list[Reply]:
        self._due = time.monotonic() + self._most_seconds
        try:
            return self._grade(payloads)
        finally:
            self._due = inf

    def _grade(self, payloads: Sequence[Payload]) -> list[Reply]:
        """One request's fault is not another's. All are graded by one version."""
        grader, replies = self._grader, dict[int, Reply]()
        alike: dict[str, list[tuple[int, list[Recognised], GraderSpec]]] = defaultdict(list)
        for place, (records, params) in enumerate(payloads):
            try:
                given = grader.read(own_fields(records, grader.spec.columns), "Record")
                spec = grader.spec.reviewing(**params)
                alike[repr(sorted(params.items()))].append((place, given, spec))
            except InputError as error:
                replies[place] = Reply(400, str(error))
            except Exception as error:
                replies[place] = _failure(error)
        for requests in alike.values():
            spec = requests[0][2]
            columns = graded_columns(grader.scale, explain=spec.grade.explain)
            try:
                graded = iter(self._graded(grader, [one for _, given, _ in requests for one in given], spec))
            except Exception as error:
                for place, _, _ in requests:
                    replies[place] = self._grade([payloads[place]])[0] if requests[1:] else _failure(error)
                continue
            for place, given, _ in requests:
                own_grades, share = list(islice(graded, len(given))), spec.grade.review_share
                own_grades = own_grades if share is None else with_review_share(own_grades, share)
                replies[place] = Reply(200, [one.columns(columns) for one in own_grades])
        return [replies[place] for place in range(len(payloads))]

    def _graded(self, grader: BaseGrader, given: Sequence[Recognised], spec: GraderSpec) -> list[Graded]:
        graded = grader.grade_read(given, spec)
        if not (spec.grade.explain and self._quotes):
            return graded
        return self._precedents(grader.version, grader.known).added([one.answer for one in given], graded)

    def _resolved(self) -> str:
        if self._model.startswith("runs:"):
            return self._model
        with reaching_mlflow():
            version = version_at(client(), self._model)
        return uri_of(version.name, version.version)

    def _load(self, uri: str) -> BaseGrader:
        folder, version = located(uri)
        grader = _warmed(folder, version)
        with suppress(OSError):
            self._memory.write(self._remembered, {"folder": str(folder), "version": version})
        return grader

    def _follow(self, seconds: float) -> None:
        while True:
            time.sleep(seconds)
            uri = ""
            try:
                if (uri := self._resolved()) == f"models:/{self._grader.version}":
                    self._problem = ""
                elif time.monotonic() > self._failed.get(uri, 0):
                    self._grader, self._problem = self._load(uri), ""
            except Exception as error:
                self._failed[uri] = time.monotonic() + _RETRY_SECONDS
                self._problem = f"{uri} does not load. {_told(error)}" if uri else _told(error)


def _warmed(folder: Path, version: str | None) -> BaseGrader:
    """It has graded an answer, which reads its weights and proves that it can."""
    grader = BaseGrader(GraderSpec.load(folder), folder, version)
    maximum = 1.0 if grader.scale.relative else None
    texts = "Why does ice float?", "It is less dense.", "it is lighter"
    grader.grade([Answer(*texts, max_grade=maximum, features=None)])
    return grader


def _failure(error: Exception) -> Reply:
    """The error's message may quote a student, and Ray would log it if it were raised."""
    log.error("Grading failed with %s.", type(error).__name__)
    is_ours = isinstance(error, GradetuneError)
    return Reply(500, str(error) if is_ours else f"Grading failed ({type(error).__name__}).")


def _told(error: Exception) -> str:
    return shown(str(error) if isinstance(error, GradetuneError) else first_line(error))
