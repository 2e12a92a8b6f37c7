"""Exceptions and error responses: an HTML page, or `{"detail": …, "errors": […]}` for API clients."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import InterfaceError, OperationalError
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from ykconsole.config.backends.faults import known_cause
from ykconsole.engine.problems import Invalid, Problem, join_path


class RequestRefused(Exception):
    """The base class of errors whose message is shown to the user, on pages and in the API."""

    status = 400
    code = ""  # names a refusal that an API client can act on
    problems: Sequence[Problem] = ()  # the fields at fault


class Conflict(RequestRefused):
    """The request conflicts with the current state, such as another user's edit."""

    status = 409


class UnpublishedEdits(Conflict):
    """The action would discard edits of the caller's change, so the user must confirm it first."""

    code = "unpublished_edits"


class Disruptive(Conflict):
    """The action would kill running pods, so the user must agree to it first."""

    code = "disruptive"

    def __init__(self, kills: str) -> None:
        super().__init__(f"This would kill running pods, and needs your consent. {kills}")


class PreconditionFailed(Conflict):
    """`If-Match` names a version that is no longer current."""

    status = 412
    code = "precondition_failed"


class Unavailable(RequestRefused):
    """Something that the request needs, such as the cluster, cannot be reached."""

    status = 503


def flatten_errors(errors: Any, path: str = "") -> Iterator[Problem]:
    """Flatten the nested messages of a Django or DRF validation error."""
    if isinstance(errors, Mapping):
        for key, nested in errors.items():
            step = f"[{key}]" if isinstance(key, int) else key
            is_non_field = key in ("__all__", "non_field_errors")
            yield from flatten_errors(nested, path if is_non_field else join_path(path, step))
    elif isinstance(errors, list):
        for index, nested in enumerate(errors):
            yield from flatten_errors(nested, path if isinstance(nested, str) else f"{path}[{index}]")
    else:
        yield Problem(path, str(errors))


def validate_model(instance: Model) -> None:
    """Run Django's model validation, and raise `Invalid` if it fails."""
    try:
        instance.full_clean()
    except ValidationError as error:
        raise Invalid(flatten_errors(error.message_dict)) from None


def is_api_request(request: HttpRequest) -> bool:
    """Return whether the request is for the API or /metrics, which programs call, and not for a page."""
    return request.path.startswith("/api/") or request.path == "/metrics"


def error_response(
    request: HttpRequest, status: int, detail: str, problems: Sequence[Problem] = (), code: str = ""
) -> HttpResponse:
    if is_api_request(request) or "HX-Request" in request.headers:
        body = msgspec.json.encode({"detail": detail, "errors": problems} | ({"code": code} if code else {}))
        return HttpResponse(body, status=status, content_type="application/json")
    context = {"status": status, "title": HTTPStatus(status).phrase, "detail": detail, "problems": problems}
    return HttpResponse(render_to_string("common/error.html", context, request), status=status)


def invalid_response(request: HttpRequest, problems: Sequence[Problem]) -> HttpResponse:
    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
    return error_response(request, 400, f"{problems[0]}{more}", problems)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 400, f"The request cannot be read. {exception}")


def forbidden(request: HttpRequest, exception: PermissionDenied) -> HttpResponse:
    return error_response(request, 403, str(exception) or "Your role does not allow this.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Go back, reload and try again. A TLS proxy must pass on Host and set X-Forwarded-Proto."
    return error_response(request, 403, f"The form was not accepted. {reason} {advice}")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    has_trailing_slash = is_api_request(request) and request.path.endswith("/")
    hint = " API paths have no trailing slash." if has_trailing_slash else ""
    return error_response(request, 404, f"There is nothing at {request.path}.{hint}")


def server_error(request: HttpRequest) -> HttpResponse:
    error, is_write = sys.exception(), request.method not in ("GET", "HEAD", "OPTIONS")
    if cause := known_cause(error):
        detail = f"{'This cannot be saved' if is_write else 'This cannot be read'}, because {cause}."
    elif isinstance(error, OperationalError | InterfaceError):
        # A commit that got no answer may still have happened.
        advice = " When it is back, check whether your change was saved." if is_write else ""
        detail = f"The database is not answering.{advice}"
    else:
        return error_response(
            request, 500, "Something went wrong on our side. The console's log has the details."
        )
    return error_response(request, 503, f"{detail} Pods are still admitted under the published policy.")
