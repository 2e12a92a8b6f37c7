"""Carries a command's requests to the API's views in this process, which work on the database."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIRequest
from django.core.signals import got_request_exception

from ykconsole.accounts.middleware import IS_COMMAND_LINE
from ykconsole.clients.console import Request, Response


class InProcessTransport:
    name = "the database"

    def __init__(self) -> None:
        # Otherwise every command lists all static files as it starts.
        settings.WHITENOISE_AUTOREFRESH = True
        self._handler = BaseHandler()
        self._handler.load_middleware()

    def redact(self, text: str) -> str:
        return text

    def send(self, request: Request) -> Response:
        path, _, query = request.target.partition("?")
        headers = {name.upper().replace("-", "_"): value for name, value in request.headers.items()}
        environ = {
            IS_COMMAND_LINE: True,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": headers.pop("CONTENT_TYPE", ""),
            "CONTENT_LENGTH": str(len(request.body or b"")),
            "HTTP_HOST": "localhost",
            "wsgi.input": io.BytesIO(request.body or b""),
            "wsgi.url_scheme": "http",
            **{f"HTTP_{name}": value for name, value in headers.items()},
        }
        with _errors_left_to_the_command():
            response = self._handler.get_response(WSGIRequest(environ))
        return Response(response.status_code, response.get("Content-Type", ""), response.getvalue())


@contextmanager
def _errors_left_to_the_command() -> Iterator[None]:
    """Raise a view's unexpected error with its cause, which an API answer hides, and log no refusal."""

    def reraise(**_: Any) -> None:
        raise

    log = logging.getLogger("django.request")
    got_request_exception.connect(reraise)
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False
        got_request_exception.disconnect(reraise)
