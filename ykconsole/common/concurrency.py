"""Limits on the requests that one console process works on at once, so that none can starve the rest.

Probes never wait. Other requests share `MAX_RUNNING` slots. Costly ones take turns instead, one at a time,
because two at once would be no faster and would need twice the memory.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from django.db import connection
from django.http import HttpRequest, HttpResponse, UnreadablePostError

from ykconsole.common.errors import error_response

PROBE_PATHS = frozenset({"/healthz", "/readyz"})
# With one costly request and one probe, this fills the database pool.
MAX_RUNNING, MAX_WAITING = 14, 100
MAX_COSTLY, MAX_COSTLY_FOR_ONE_CALLER = 60, 20
# These wait with their bodies in memory.
MAX_LARGE, MAX_LARGE_FOR_ONE_CALLER = 8, 3
# A waiting request holds a thread, and the rest are for probes and refusals.
THREADS = MAX_RUNNING + MAX_WAITING + MAX_COSTLY + 14
# A slow body holds its slot, so one caller gets only some of them. Strangers count as one.
MAX_UPLOADS_FOR_ONE_CALLER = 8
MAX_WAIT_SECONDS = 30
RETRY_AFTER_SECONDS = 5
LARGE_BODY_BYTES = 256 << 10
STUCK_SECONDS = 300


class WaitingLine:
    """Lets `running` requests go ahead, and `waiting` more wait. Callers who wait take turns."""

    def __init__(self, running: int, waiting: int) -> None:
        self._running, self._room = running, running + waiting
        self._callers: list[tuple[object, str]] = []  # those who run, then those who wait
        self._moved, self._moved_at = threading.Condition(), time.monotonic()

    def count(self, caller: str) -> int:
        with self._moved:
            return sum(name == caller for _, name in self._callers)

    def enter(self, until: ExitStack, caller: str = "") -> bool:
        """Wait for a slot, which is held until the stack closes. Return False if none comes."""
        place = object(), caller
        with self._moved:
            if len(self._callers) >= self._room:
                return False
            if len(self._callers) < self._running:
                self._moved_at = time.monotonic()
            self._callers.append(place)
            until.callback(self._leave, place)
            return self._moved.wait_for(lambda: place in self._callers[: self._running], MAX_WAIT_SECONDS)

    def _leave(self, place: tuple[object, str]) -> None:
        with self._moved:
            if place in self._callers[: self._running]:
                self._moved_at = time.monotonic()
                waiting = self._callers[self._running :]
                self._callers[self._running :] = sorted(waiting, key=lambda other: other[1] == place[1])
            self._callers.remove(place)
            self._moved.notify_all()

    @property
    def is_stuck(self) -> bool:
        return len(self._callers) >= self._running and time.monotonic() - self._moved_at > STUCK_SECONDS


all_requests = WaitingLine(MAX_RUNNING, MAX_WAITING)
costly_requests = WaitingLine(1, MAX_COSTLY - 1)
large_bodies = WaitingLine(MAX_LARGE, 0)
uploads = WaitingLine(MAX_RUNNING, 0)


def _try_later(request: HttpRequest, status: int, cause: str) -> HttpResponse:
    response = error_response(request, status, f"{cause} Try again in a moment.")
    response["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return response


class ConcurrencyMiddleware:
    """It comes after authorisation, and before anything reads the body.

    A request is costly if its body is large, or if its view's `costly_methods` has its method.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path in PROBE_PATHS:
            return self.get_response(request)
        with ExitStack() as request.META["slots"]:
            if not all_requests.enter(request.META["slots"]):
                return _try_later(request, 503, "The console is busy.")
            return self.get_response(request)

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        length = request.META.get("CONTENT_LENGTH", "")
        size = int(length) if length.isdecimal() else 0
        actor = getattr(request, "actor", None)
        if size > LARGE_BODY_BYTES and not actor:
            return error_response(request, 413, f"The body is larger than {LARGE_BODY_BYTES >> 10} KiB.")
        # Read first, so that a slow upload does not hold the turn.
        if size and (refusal := _read_body(request, actor.name if actor else "")):
            return refusal
        view_class = getattr(view, "cls", None) or getattr(view, "view_class", None)
        method = "GET" if request.method == "HEAD" else request.method
        if size > LARGE_BODY_BYTES:
            return wait_for_turn(request, is_large=True)
        return wait_for_turn(request) if method in getattr(view_class, "costly_methods", ()) else None


def _read_body(request: HttpRequest, caller: str) -> HttpResponse | None:
    """Read the body, or return the request's refusal."""
    with ExitStack() as reading:
        uploads.enter(reading, caller)
        if uploads.count(caller) > MAX_UPLOADS_FOR_ONE_CALLER:
            return _try_later(request, 429, "Too many uploads are in progress.")
        try:
            request.body  # noqa: B018
        except UnreadablePostError as error:
            return error_response(request, 408, str(error))
    return None


def wait_for_turn(request: HttpRequest, is_large: bool = False) -> HttpResponse | None:
    """Wait until the request may do costly work, or return its refusal. The turn lasts until it ends."""
    if request.META.get("has_turn"):
        return None
    caller: str = request.actor.name  # type: ignore[attr-defined]
    # Others can use its slot and its database connection while it waits.
    (slots := request.META["slots"]).close()
    if not connection.in_atomic_block:
        connection.close()
    lines = [(large_bodies, MAX_LARGE_FOR_ONE_CALLER)] if is_large else []
    for line, share in (*lines, (costly_requests, MAX_COSTLY_FOR_ONE_CALLER)):
        if line.count(caller) >= share:
            return _try_later(request, 429, f"You have {share} costly requests in progress already.")
        if not line.enter(slots, caller):
            return _try_later(request, 503, "Other previews or imports are being worked out.")
    request.META["has_turn"] = True
    return None
