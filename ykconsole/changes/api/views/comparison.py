"""The endpoint behind `ykconsole diff`. It changes nothing."""

from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts.roles import Role
from ykconsole.changes.impact import describe_impact, drift_warnings, preview
from ykconsole.common.api.formats import DocumentParser, body_as_files
from ykconsole.common.api.openapi import schema_of
from ykconsole.engine.forecast.impact.report import Verdict
from ykconsole.engine.policy import diff
from ykconsole.engine.policy.files import apply_files
from ykconsole.engine.problems import Problem
from ykconsole.policy import signals
from ykconsole.policy.api.schemas import POLICY_FILE_BODIES
from ykconsole.policy.published import published_revision


class FileComparison(Struct, kw_only=True, rename="camel"):
    """Files against the published revision `base`. `baseDigest` is the `If-Match` for publishing them."""

    base: int | None
    base_digest: str
    changed: bool = False
    unified: str = ""
    verdict: Verdict = "safe"
    impact: str = ""  # in words
    needs_consent: bool = False
    admin_only: list[str] = []
    warnings: list[Problem]


class FileComparisonApiView(APIView):
    parser_classes = [DocumentParser]
    write_role = Role.VIEWER
    costly_methods = {"POST"}

    @extend_schema(request=POLICY_FILE_BODIES, responses=schema_of(FileComparison))
    def post(self, request: Request) -> Response:
        """What `PUT policy` would change with this body, and its impact, as text."""
        newest = published_revision()
        before = newest.policy
        after, warnings = apply_files(before, body_as_files(request))
        result = FileComparison(base=newest.number or None, base_digest=newest.digest, warnings=warnings)
        if before != after:
            signals.publishing.send(None, policy=after)  # fail where publishing would
            replay = preview(after)
            result.changed, result.unified = True, diff.unified(before, after, str(newest), "files")
            result.verdict, result.needs_consent = replay.impact.verdict, replay.impact.needs_consent
            result.impact = describe_impact(after, replay.id)
            result.warnings += drift_warnings({})
            result.admin_only = diff.admin_only_changes(before, after)
        return Response(result)
