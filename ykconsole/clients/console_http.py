"""Carries the commands' requests to a console over HTTP, with a token."""

import http.client
import ipaddress
import re
import ssl
import time
import urllib.request
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from urllib.error import URLError
from urllib.parse import urljoin, urlsplit

from ykconsole.clients.console import API_PREFIX, ConsoleError, ConsoleUnavailable, Request, Response

MAX_ANSWER_BYTES = 256 << 20
MIN_RETRY_SECONDS = 1


def base_url(text: str) -> str:
    """Return a console's address without the API's path. Errors never quote it: it may hold a secret."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", text):
        raise ValueError("give the console's address, such as https://ykconsole.example.com")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("the address must have no user, password, query or fragment")
    path = parts.path.rstrip("/").removesuffix(API_PREFIX.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{path}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class HttpTransport:
    """Follows no redirect, so the token goes to one address only.

    `timeout` is for one request, including the waits that `Retry-After` asks for. `notify` is told of those.
    """

    def __init__(
        self, url: str, token: str, ca_file: str | None, timeout: float, notify: Callable[[str], None]
    ) -> None:
        if not re.fullmatch(r"[!-~]+", token):
            raise ConsoleError("the token has a space or another character that no token has")
        self.name, self._token, self._timeout, self._notify = url, token, timeout, notify
        # This opener has no handler for redirects or errors, so it returns every answer as it is.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())
        if url.startswith("https:"):
            self._opener.add_handler(urllib.request.HTTPSHandler(context=_tls_context(ca_file)))
            # Only a tunnel keeps the token from the proxy.
            if not is_loopback(url):
                self._opener.add_handler(urllib.request.ProxyHandler())

    def redact(self, text: str) -> str:
        # A token that is too short to be one would only garble the text.
        return text.replace(self._token, "[token]") if len(self._token) >= 8 else text

    def send(self, request: Request) -> Response:
        request = request._replace(timeout=min(request.timeout, self._timeout))
        deadline = time.monotonic() + request.timeout
        while True:
            response, headers = self._exchange(request, deadline)
            if response.status // 100 == 3:
                raise self._redirect_error(headers.get("Location", ""))
            # The server has not started on such a request, so even a write is safe to repeat.
            is_busy = response.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
            delay = _retry_delay(headers.get("Retry-After", "")) if is_busy else None
            if delay is None or time.monotonic() + delay >= deadline:
                return response
            self._notify(f"The console is busy. Trying again in {delay:.0f} s.")
            time.sleep(delay)

    def _exchange(self, request: Request, deadline: float) -> tuple[Response, http.client.HTTPMessage]:
        headers = {**request.headers, "Authorization": f"Bearer {self._token}", "User-Agent": "ykconsole"}
        outgoing = urllib.request.Request(
            self.name + request.target, request.body, headers, method=request.method
        )
        try:
            with self._opener.open(outgoing, timeout=max(deadline - time.monotonic(), 0.1)) as answer:
                body = self._read(answer, deadline)
                return Response(answer.status, answer.headers.get("Content-Type", ""), body), answer.headers
        except URLError as error:  # before the whole request was sent
            raise self._connection_error(error.reason) from None
        except (UnicodeError, http.client.InvalidURL):
            raise ConsoleError(f"cannot reach {self.name}: its or the proxy's address is invalid") from None
        except (OSError, http.client.HTTPException) as error:
            cause = (
                f"within {round(request.timeout, 1):g} s"
                if isinstance(error, TimeoutError)
                else f"({error!r:.200})"
            )
            doubt = "" if request.method == "GET" else " The request may still have been carried out."
            message = f"{self.name} gave no complete answer {cause}.{doubt}"
            raise ConsoleUnavailable(self.redact(message)) from None

    def _read(self, answer: http.client.HTTPResponse, deadline: float) -> bytes:
        body = bytearray()
        while chunk := answer.read1(1 << 16):
            body += chunk
            if len(body) > MAX_ANSWER_BYTES:
                raise ConsoleError(f"the answer of {self.name} is larger than {MAX_ANSWER_BYTES >> 20} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
        if answer.length:  # half an export must not pass for a policy
            raise http.client.IncompleteRead(bytes(body), answer.length)
        return bytes(body)

    def _connection_error(self, cause: object) -> ConsoleError:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ConsoleError(
                f"the certificate of {self.name} is not trusted: {cause.verify_message.rstrip('.')}. "
                "If a private CA signed it, give that CA's certificate as --ca-file."
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return ConsoleError(f"cannot set up TLS with {self.name}: {cause.reason}. Is it plain http://?")
        return ConsoleUnavailable(f"cannot reach {self.name}: {getattr(cause, 'strerror', None) or cause}")

    def _redirect_error(self, location: str) -> ConsoleError:
        try:
            place = base_url(re.split(rf"[?#]|{API_PREFIX}", urljoin(self.name, location))[0])
        except ValueError:
            place = "another address"
        return ConsoleError(
            f"{self.name} redirects to {self.redact(place)[:200]}, and the token is not sent there. "
            "If that is the console, give it as --server. A proxy's sign-in must let /api/ through."
        )


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConsoleError(f"cannot use {ca_file} as --ca-file: {cause}") from None
    if ca_file:
        # Python 3.13 refuses many a private CA that curl and kubectl accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _retry_delay(header: str) -> float | None:
    """Return the seconds that a `Retry-After` header asks for, as a number or as a date."""
    if re.fullmatch(r"[0-9]{1,9}", header.strip()):
        return max(int(header), MIN_RETRY_SECONDS)
    try:
        date = parsedate_tz(header)
        return max(mktime_tz(date) - time.time(), MIN_RETRY_SECONDS) if date else None
    except (ValueError, OverflowError):
        return None
