"""The client of ykconsole's own REST API, which the commands are written against."""

import math
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from ykconsole.engine.problems import Problem

T = TypeVar("T")
Files = Sequence[tuple[str, bytes]]

API_PREFIX = "/api/v1/"
# An array of [name, content]. It keeps each file's bytes and name, so that errors can name file and line.
FILES_MEDIA_TYPE = "application/vnd.ykconsole.files+msgpack"
MAX_BODY_BYTES = 16 << 20

_HTML_TITLE = re.compile(rb"<title[^<>]*>([^<]{1,200})</title>", re.IGNORECASE)


class Request(NamedTuple):
    method: str
    target: str  # the path and query
    headers: Mapping[str, str]
    body: bytes | None
    timeout: float = math.inf  # if it must be shorter than the transport's own


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


class Transport(Protocol):
    """Carries a request to the API's views."""

    name: str

    def send(self, request: Request) -> Response: ...

    def redact(self, text: str) -> str:
        """Return text that the other side sent, without any credential that it repeats."""


class ConsoleError(Exception):
    """A call failed. `code` names a refusal that the caller can act on."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class ConsoleUnavailable(ConsoleError):
    """The console did not answer, or could not. A later call may succeed."""


class _Refusal(Struct):
    detail: str
    errors: list[Problem]
    code: str = ""


class ConsoleClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def call(self, method: str, path: str, reply_type: type[T], **parts: Any) -> T:
        """Send a request as `fetch` does, and return its decoded answer."""
        return self.decode(self.fetch(method, path, **parts), reply_type)

    def decode(self, body: bytes, reply_type: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=reply_type)
        except (ValueError, RecursionError) as error:
            raise ConsoleError(
                f"cannot read the answer of {self._transport.name}: {self._transport.redact(str(error))}. "
                "Check that it is ykconsole, in the same version as this command."
            ) from None

    def fetch(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        json: Mapping[str, Any] | None = None,
        files: Files | None = None,
        if_match: str = "",
        accept: str = "application/json",
        timeout: float = math.inf,
    ) -> bytes:
        """Send a request and return the body of its answer. Empty and false query values are left out."""
        headers, body = {"Accept": accept}, None
        given = {name: "true" if value is True else value for name, value in (query or {}).items() if value}
        try:
            target = f"{API_PREFIX}{path}?{urlencode(given, doseq=True)}".removesuffix("?")
            if json is not None:
                headers["Content-Type"], body = "application/json", msgspec.json.encode(json)
        except UnicodeError:
            raise ConsoleError("an argument or option is not valid UTF-8") from None
        if files is not None:
            headers["Content-Type"], body = FILES_MEDIA_TYPE, _packed(files)
        if if_match:
            headers["If-Match"] = f'"{if_match}"'
        response = self._transport.send(Request(method, target, headers, body, timeout))
        if response.status >= HTTPStatus.MULTIPLE_CHOICES or not response.content_type.startswith(accept):
            raise self._error_of(response, method)
        return response.body

    def _error_of(self, response: Response, method: str) -> ConsoleError:
        is_passing = response.status >= 500 or response.status == HTTPStatus.TOO_MANY_REQUESTS
        error_type = ConsoleUnavailable if is_passing else ConsoleError
        try:
            refusal = msgspec.json.decode(response.body, type=_Refusal)
        except (ValueError, RecursionError):
            return error_type(self._transport.redact(self._describe_foreign(response, method)))
        message = "\n".join(map(str, refusal.errors)) or refusal.detail
        if refusal.errors and response.status != HTTPStatus.BAD_REQUEST:
            message = f"{refusal.detail}\n{message}"
        if response.status == HTTPStatus.UNAUTHORIZED:
            message = (
                f"{self._transport.name} does not accept the token. It is unknown, expired or revoked, "
                "or a proxy drops the Authorization header."
            )
        elif response.status == HTTPStatus.REQUEST_URI_TOO_LONG:
            message += " Shorten the message, or give fewer groups."
        return error_type(self._transport.redact(message), refusal.code)

    def _describe_foreign(self, response: Response, method: str) -> str:
        """Describe an answer that is not the API's, such as a proxy's error page or sign-in page."""
        title = _HTML_TITLE.search(response.body)
        what = response.content_type.partition(";")[0][:60] or "no content type"
        if title:
            what = f'the page "{" ".join(title[1].decode(errors="replace").split())}"'
        advice = "Check the address, and any proxy in front of the console."
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            advice = "Raise the limit on request bodies in the proxy in front of the console."
        elif response.status >= 500 and method != "GET":
            advice += " The request may still have been carried out."
        return (
            f"{self._transport.name} answered with status {response.status} and {what}, "
            f"which is not from ykconsole's API. {advice}"
        )


def _packed(files: Files) -> bytes:
    body = msgspec.msgpack.encode(files)
    if len(body) > MAX_BODY_BYTES:
        # Checked here, because a server that refuses a body may hang up before it says why.
        subject = f"{files[0][0]}: is" if len(files) == 1 else "together, the files are"
        raise ConsoleError(f"{subject} larger than {MAX_BODY_BYTES >> 20} MiB")
    return body
