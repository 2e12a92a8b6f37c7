"""Schemathesis sends valid and invalid requests to every operation that the schema lists."""

import copy

import pytest
import schemathesis
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.drafts import draft_of
from ykconsole.accounts.models import AuditEntry
from ykconsole.common.api.views import openapi

EXAMPLES = 8
CONFORMANCE = [status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture
def application(monkeypatch):
    # The end of a request would close the connection, and with it the test's transaction.
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    return get_wsgi_application()


def operations():
    described = copy.deepcopy(openapi())
    for methods in described["paths"].values():
        for operation in methods.values():
            del operation["security"]  # or it would spend its examples on wrong tokens
    return [result.ok() for result in schemathesis.openapi.from_dict(described).get_all_operations()]


def existing_row(api, operation):
    """Path parameters that name something in the sample data, since generated ones nearly all give 404."""
    row = {}
    for parameter in operation.definition.raw.get("parameters", []):
        if parameter["in"] != "path":
            continue
        name, choices = parameter["name"], parameter["schema"].get("enum")
        collection = operation.path.partition(f"/{{{name}}}")[0]
        row[name] = choices[0] if choices else api.get(collection).json()["results"][-1][name]
    return row


def test_the_schema_is_valid_and_leaves_nothing_undescribed(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "Unspecified" not in (tmp_path / "schema.yaml").read_text()


@pytest.mark.slow
def test_no_request_crashes_strays_from_the_schema_or_escapes_the_audit_log(
    sample_data, application, api_as, subtests
):
    api = api_as("admin")
    headers = {"Authorization": api._credentials["HTTP_AUTHORIZATION"]}
    digest, entries = draft_of("admin").digest, AuditEntry.objects.count()

    def send(case):
        with transaction.atomic():
            response = case.call(app=application, headers=headers)
            changed = response.status_code == 201 or draft_of("admin").digest != digest
            assert not changed or AuditEntry.objects.count() > entries
            transaction.set_rollback(True)
        assert response.status_code != 401
        # With no cluster, 503 is the documented answer of whatever needs one.
        checks = CONFORMANCE if response.status_code == 503 else [not_a_server_error, *CONFORMANCE]
        case.validate_response(response, checks=checks)

    def exercise(operation):
        row = existing_row(api, operation)
        send(operation.Case(path_parameters=row))
        if not (operation.query or operation.body or row):
            return
        valid = operation.as_strategy(path_parameters=row, headers={})
        invalid = operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @given(st.one_of(valid, invalid))
        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        def generated(case):
            send(case)

        generated()

    for operation in operations():
        with subtests.test(operation.label):
            exercise(operation)
