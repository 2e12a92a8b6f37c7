"""Schemathesis sends valid and invalid requests to every operation that the schema lists."""

import copy

import pytest
import schemathesis
from django.core import signals
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from ykconsole.accounts.tokens import create_token
from ykconsole.web.api.views import openapi

EXAMPLES = 12
CONFORMANCE = [status_code_conformance, content_type_conformance, response_schema_conformance]
OPERATIONS = [(method.upper(), path) for path, methods in openapi()["paths"].items() for method in methods]


@pytest.fixture(scope="module")
def schema():
    # As Django's own test client does, keep the connection and its transaction between requests.
    for signal in signals.request_started, signals.request_finished:
        signal.disconnect(close_old_connections)
    # Told of the token, it would spend its examples on wrong ones.
    described = copy.deepcopy(openapi())
    for method, path in OPERATIONS:
        del described["paths"][path][method.lower()]["security"]
    yield schemathesis.openapi.from_dict(described)
    for signal in signals.request_started, signals.request_finished:
        signal.connect(close_old_connections)


@pytest.fixture(scope="module")
def application():
    return get_wsgi_application()


def test_the_schema_is_valid_and_leaves_nothing_undescribed(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "Unspecified" not in (tmp_path / "schema.yaml").read_text()


@pytest.mark.django_db
@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_request_crashes_or_strays_from_the_schema(schema, application, method, path):
    headers = {"Authorization": f"Bearer {create_token('schemathesis', 'admin')[1]}"}
    operation = schema[path][method]
    cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

    @given(cases)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    def send(case):
        with transaction.atomic():
            response = case.call(app=application, headers=headers)
            transaction.set_rollback(True)
        assert response.status_code != 401
        # With no cluster, 503 is the documented answer of whatever needs one.
        checks = CONFORMANCE if response.status_code == 503 else [not_a_server_error, *CONFORMANCE]
        case.validate_response(response, checks=checks)

    send()
