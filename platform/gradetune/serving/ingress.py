"""The routes. This process holds no grader, so it answers at once however busy the replicas are."""

import asyncio
import time
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..config.schema import ServeConfig
from ..errors import InputError
from .batching import Waiting
from .loopback import keep_on_loopback
from .payload import CONTENT_TYPES, Payload, Reply, parse

_CODES = {404: "ENDPOINT_NOT_FOUND", 413: "RESOURCE_EXHAUSTED", 503: "TEMPORARILY_UNAVAILABLE"}
_ATTEMPTS, _HEALTH_SECONDS = 3, 5


class Ingress:
    def __init__(self, replicas: Any, config: ServeConfig) -> None:
        self._replicas, self._config = replicas, config
        self._waiting: Waiting[asyncio.Future[Reply]] = Waiting(config.batch_answers)
        self._senders: set[asyncio.Task[None]] = set()
        self._queued = 0
        self._registry = own = CollectorRegistry()
        self._requests = Counter("gradetune_requests", "Requests to /invocations.", ["status"], registry=own)
        self._seconds = Histogram("gradetune_request_seconds", "Time to answer with grades.", registry=own)
        self._batches = Histogram(
            "gradetune_batch_answers",
            "Answers graded together.",
            registry=own,
            buckets=[2**n for n in range(11)],
        )
        self._answers = {
            kind: Counter(f"gradetune_{kind}", meaning, ["model_version"], registry=own)
            for kind, meaning in (
                ("answers", "Answers graded."),
                ("answers_to_review", "Those that need review."),
                ("answers_flagged", "Those with a flag."),
                ("answers_to_new_questions", "Those to a question that the grader does not know."),
            )
        }
        Gauge(
            "gradetune_queued_answers", "Answers that wait or are being graded.", registry=own
        ).set_function(lambda: self._queued)

    def application(self) -> Starlette:
        def unknown(_: Request, error: Exception) -> Response:
            return _error(404, "The routes are POST /invocations, GET /health and GET /metrics.")

        routes = [
            Route("/invocations", self._invocations, methods=["POST"]),
            Route("/health", self._health),
            Route("/ping", self._health),
            Route("/metrics", self._metrics),
        ]
        handlers = {HTTPException: unknown, ClientDisconnect: lambda *_: Response(status_code=400)}
        return Starlette(routes=routes, exception_handlers=handlers)

    def __serve_build_asgi_app__(self) -> Starlette:
        """Ray Serve calls this where the ingress is a deployment."""
        keep_on_loopback()
        return self.application()

    async def _invocations(self, request: Request) -> Response:
        began, reply = time.monotonic(), await self._invoke(request)
        self._requests.labels(reply.status).inc()
        if reply.status != 200:
            return _error(*reply)
        self._seconds.observe(time.monotonic() - began)
        return JSONResponse({"predictions": reply.content})

    async def _health(self, _: Request) -> Response:
        try:
            state = await asyncio.wait_for(self._replicas.state.remote(), _HEALTH_SECONDS)
        except (TimeoutError, RayError, RayServeException):
            return _error(503, "No replica answers.")
        return JSONResponse({"status": "ok"} | state)

    async def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    async def _invoke(self, request: Request) -> Reply:
        config, body = self._config, bytearray()
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in CONTENT_TYPES:
            return Reply(415, f"Send the Content-Type {' or '.join(CONTENT_TYPES)}.")
        too_large = Reply(
            413, f"A request may have {config.max_request_bytes:,} bytes. Send fewer answers at once."
        )
        if int(request.headers.get("content-length", 0)) > config.max_request_bytes:
            return too_large
        async for part in request.stream():
            body += part
            if len(body) > config.max_request_bytes:
                return too_large
        try:
            payload = parse(bytes(body), kind)
        except InputError as error:
            return Reply(400, str(error))
        count, most = len(payload.records), min(config.max_request_answers, config.max_queued_answers)
        if count > most:
            return Reply(
                413, f"A request may have {most:,} answers, and this has {count:,}. Send fewer at once."
            )
        if self._queued + count > config.max_queued_answers:
            return Reply(503, "Too many answers are waiting. Try again shortly.")
        self._queued += count
        self._waiting.add(payload, reply := asyncio.get_running_loop().create_future())
        if len(self._senders) < config.replicas:
            self._senders.add(asyncio.create_task(self._send()))
        return await reply

    async def _send(self) -> None:
        """A lone request goes at once. Those that arrive while every replica is busy go in batches."""
        try:
            while self._waiting:
                batch = self._waiting.take()
                count = sum(len(payload.records) for payload, _ in batch)
                wanted = [(payload, future) for payload, future in batch if not future.done()]
                self._batches.observe(count)
                replies = await self._graded([payload for payload, _ in wanted])
                self._queued -= count
                for (_, future), reply in zip(wanted, replies, strict=True):
                    self._count(reply)
                    if not future.done():  # its client has not left
                        future.set_result(reply)
        finally:
            self._senders.discard(asyncio.current_task())

    async def _graded(self, payloads: list[Payload]) -> list[Reply]:
        """Grading changes nothing, so a batch whose replica died is simply sent again."""
        for _ in range(_ATTEMPTS):
            try:
                return list(await self._replicas.grade.remote(payloads))
            except (RayError, RayServeException):
                continue
        return [Reply(503, "No replica could grade this. Try again shortly.")] * len(payloads)

    def _count(self, reply: Reply) -> None:
        for one in reply.content if reply.status == 200 else ():
            shares = 1, one["needs_review"], bool(one["flags"]), one["known_question"] is False
            for counter, adds in zip(self._answers.values(), shares, strict=True):
                counter.labels(one["model_version"]).inc(adds)


def _error(status: int, message: str) -> Response:
    content = {
        "error_code": _CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR"),
        "message": message,
    }
    return JSONResponse(content, status, {"Retry-After": "1"} if status == 503 else None)
