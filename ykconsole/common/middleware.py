"""Limits on every request, error responses for our exceptions, and headers for every response."""

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.common import CommonMiddleware

from ykconsole.common.errors import RequestRefused, error_response, invalid_response
from ykconsole.engine.problems import Invalid

# The kubelet and Prometheus call these by the pod's IP address, which cannot be listed in advance.
ANY_HOST_PATHS = frozenset({"/healthz", "/readyz", "/metrics"})
MAX_URL_LENGTH = 8192


class RequestLimitsMiddleware(CommonMiddleware):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:  # type: ignore[override]
        if request.path not in ANY_HOST_PATHS:
            try:
                request.get_host()
            except DisallowedHost:
                host = request.headers.get("Host", "")
                return error_response(request, 400, f"The host {host!r} is not in YKCONSOLE_ALLOWED_HOSTS.")
        query = request.META.get("QUERY_STRING", "")
        if len(query) + len(request.path) > MAX_URL_LENGTH:
            return error_response(request, 414, f"The URL is longer than {MAX_URL_LENGTH} characters.")
        if "\0" in request.path or "%00" in query:
            return error_response(request, 400, "The URL contains a NUL character.")
        length, limit = request.META.get("CONTENT_LENGTH", ""), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if length.isdecimal() and int(length) > limit:
            return error_response(request, 413, f"The body is larger than {limit >> 20} MiB.")
        if not length and "Transfer-Encoding" in request.headers:
            # Django would read such a body as empty.
            return error_response(request, 411, "Send the body with a Content-Length header.")
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Invalid):
            return invalid_response(request, error.problems)
        if isinstance(error, RequestRefused):
            return error_response(request, error.status, str(error), error.problems, error.code)
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.headers.setdefault("Cache-Control", "no-store")
        # Decided per request, because one console serves both a TLS ingress and a plain port-forward.
        if request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = True
        return super().process_response(request, response)
