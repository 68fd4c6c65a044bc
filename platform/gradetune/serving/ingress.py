"""The routes. This process holds no grader, so it answers at once however busy the replicas are."""

import asyncio
import os
import time
from contextvars import Context
from secrets import compare_digest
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
from .access import TOKEN, is_loopback
from .batching import Waiting
from .loopback import keep_on_loopback
from .payload import CONTENT_TYPES, Payload, Reply, parse

_CODES = {401: "UNAUTHENTICATED", 404: "ENDPOINT_NOT_FOUND", 413: "RESOURCE_EXHAUSTED"}
_CODES |= {503: "TEMPORARILY_UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_NO_REPLICA = Reply(503, "No replica answers. Try again shortly.")
_TOO_MANY = Reply(503, "Too many answers are waiting. Try again shortly.")
_TOO_LATE = Reply(504, "The grades were not ready within serve.request_seconds. Send fewer answers at once.")
_ATTEMPTS, _HEALTH_SECONDS = 3, 5


class Ingress:
    def __init__(self, replicas: Any, config: ServeConfig) -> None:
        self._replicas, self._config = replicas, config
        self._token = os.environ.get(TOKEN, "").strip()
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
        began, reply = time.monotonic(), self._refusal(request) or await self._invoke(request)
        self._requests.labels(reply.status).inc()
        if reply.status != 200:
            return _error(*reply)
        self._seconds.observe(time.monotonic() - began)
        return JSONResponse({"predictions": reply.content})

    async def _health(self, request: Request) -> Response:
        """It is 200 only if a request would be taken and graded now. Anybody may ask for that much."""
        if (state := await self._state()) is None:
            return _error(*_NO_REPLICA)
        if self._queued >= self._config.max_queued_answers:
            return _error(*_TOO_MANY)
        if (refusal := self._refusal(request)) and not self._token:
            return _error(503, refusal.content)
        details = {} if refusal else state | {"queued_answers": self._queued}
        return JSONResponse({"status": "ok"} | details)

    async def _metrics(self, request: Request) -> Response:
        if refusal := self._refusal(request):
            return _error(*refusal)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _refusal(self, request: Request) -> Reply | None:
        if not self._token:
            is_local = request.client is not None and is_loopback(request.client.host)
            return None if is_local else Reply(401, f"Other machines need the server to have {TOKEN} set.")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = scheme.lower() == "bearer" and compare_digest(given.strip().encode(), self._token.encode())
        return None if is_right else Reply(401, "Send the header Authorization: Bearer, with the token.")

    async def _state(self) -> dict[str, Any] | None:
        try:
            return dict(await _within(self._replicas.state.remote(), _HEALTH_SECONDS))
        except Exception:
            return None

    async def _payload(self, request: Request) -> Payload | Reply:
        config, body = self._config, bytearray()
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind not in CONTENT_TYPES:
            return Reply(415, f"Send the Content-Type {' or '.join(CONTENT_TYPES)}.")
        too_large = Reply(
            413, f"A request may have {config.max_request_bytes:,} bytes. Send fewer answers at once."
        )
        if int(request.headers.get("content-length", 0)) > config.max_request_bytes:
            return too_large
        try:
            async with asyncio.timeout(config.wait_seconds):
                async for part in request.stream():
                    body += part
                    if len(body) > config.max_request_bytes:
                        return too_large
            return parse(bytes(body), kind)
        except TimeoutError:
            return Reply(408, f"The body did not arrive within {config.wait_seconds:g} s. Send it again.")
        except InputError as error:
            return Reply(400, str(error))

    async def _invoke(self, request: Request) -> Reply:
        if isinstance(payload := await self._payload(request), Reply):
            return payload
        config, count = self._config, len(payload.records)
        if count > (most := min(config.max_request_answers, config.max_queued_answers)):
            return Reply(
                413, f"A request may have {most:,} answers, and this has {count:,}. Send fewer at once."
            )
        if self._queued + count > config.max_queued_answers:
            return _TOO_MANY
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        leaving = asyncio.ensure_future(request.receive())  # after the body, only the end of the connection
        self._queued += count
        try:
            self._waiting.add(payload, reply)
            if len(self._senders) < config.replicas:
                # In this request's context, Ray Serve would cancel the others' work when its client left.
                self._senders.add(asyncio.create_task(self._send(), context=Context()))
            await asyncio.wait(
                [reply, leaving], timeout=config.request_seconds, return_when="FIRST_COMPLETED"
            )
            if leaving.done() and not reply.done():
                return Reply(499, "The client has left.")
            return reply.result() if reply.done() else _TOO_LATE
        finally:
            self._queued -= count
            self._waiting.discard(payload, reply)
            reply.cancel()
            leaving.cancel()

    async def _send(self) -> None:
        """A lone request goes at once. Those that arrive while every replica is busy go in batches."""
        try:
            while self._waiting:
                batch = self._waiting.take()
                self._batches.observe(sum(len(payload.records) for payload, _ in batch))
                replies = await self._graded([payload for payload, _ in batch])
                if replies is None:  # the others have waited too
                    while self._waiting:
                        batch += self._waiting.take()
                for (_, future), reply in zip(batch, replies or [_NO_REPLICA] * len(batch), strict=True):
                    if not future.done():  # its client has not left
                        future.set_result(reply)
                        self._count(reply)
        finally:
            self._senders.discard(asyncio.current_task())

    async def _graded(self, payloads: list[Payload]) -> list[Reply] | None:
        """None if no replica answers. A batch whose replica died is sent again."""
        for _ in range(_ATTEMPTS):
            try:
                return await self._while_alive(self._replicas.grade.remote(payloads))
            except (RayError, RayServeException):
                continue
            except TimeoutError:
                return [_TOO_LATE] * len(payloads)
            except Exception as error:  # its message may quote a student
                if len(payloads) == 1:
                    return [Reply(500, f"Grading failed ({type(error).__name__}).")]
                return [(await self._graded([one]) or [_NO_REPLICA])[0] for one in payloads]
        return None

    async def _while_alive(self, call: Any) -> list[Reply] | None:
        """Ray Serve holds a call for as long as there is no replica. A long batch is no such case."""
        work, heard = asyncio.create_task(_within(call, self._config.request_seconds)), time.monotonic()
        while not (await asyncio.wait([work], timeout=min(_HEALTH_SECONDS, self._config.wait_seconds)))[0]:
            if await self._state() is not None:
                heard = time.monotonic()
            elif time.monotonic() - heard > self._config.wait_seconds and work.cancel():
                return None
        return list(work.result())

    def _count(self, reply: Reply) -> None:
        for one in reply.content if reply.status == 200 else ():
            shares = 1, one["needs_review"], bool(one["flags"]), one["known_question"] is False
            for counter, adds in zip(self._answers.values(), shares, strict=True):
                counter.labels(one["model_version"]).inc(adds)


async def _within(call: Any, seconds: float) -> Any:
    """The result of a call to the replicas. If it is late or no longer wanted, it leaves their queue."""
    try:
        async with asyncio.timeout(seconds):
            return await call
    except (TimeoutError, asyncio.CancelledError) as error:
        if hasattr(call, "cancel"):
            call.cancel()
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and not (task and task.cancelling()):
            raise RayServeException("The call was cancelled by Ray Serve.") from error
        raise


def _error(status: int, message: str) -> Response:
    content = {
        "error_code": _CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR"),
        "message": message.encode(errors="replace").decode(),
    }
    return JSONResponse(content, status, _HEADERS.get(status))
