"""The health, readiness and metrics endpoints, which the kubelet and Prometheus call."""

from django.conf import settings
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port
from django.views import View
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ykconsole.common.concurrency import all_requests, costly_requests
from ykconsole.common.metrics import MetricsRegistry
from ykconsole.common.peer import peer_address
from ykconsole.config.backends.faults import known_cause, write_problem


def _text_response(message: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{message}\n", status=status, content_type="text/plain")


class HealthView(View):
    """The liveness probe. It checks nothing outside the process, because a restart would not fix that."""

    def get(self, request: HttpRequest) -> HttpResponse:
        if all_requests.is_stuck or costly_requests.is_stuck:
            return _text_response("requests have been stuck for minutes, and others cannot start", 503)
        return _text_response("ok")


class ReadinessView(View):
    """The readiness probe. It checks that the database can be read and is migrated.

    A console that cannot write stays ready, so that users can still read pages and see why writes fail.
    """

    migrated = False  # cached once true, because loading the migrations is slow

    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            if not ReadinessView.migrated:
                executor = MigrationExecutor(connection)
                if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                    return _text_response("the database is not migrated", 503)
                ReadinessView.migrated = True
            # SQLite answers `SELECT 1` without reading its file.
            MigrationRecorder(connection).migration_qs.exists()
            problem = write_problem()
        except Error as error:
            return _text_response(known_cause(error) or "the database is not answering", 503)
        return _text_response(f"ready only for reading: {problem}" if problem else "ok")


class MetricsView(View):
    """Prometheus metrics.

    They contain the names of tenants' queues, so by default only localhost may read them without a token.
    """

    @staticmethod
    def allows_anonymous(request: HttpRequest) -> bool:
        host, _ = split_domain_port(request.headers.get("Host", ""))
        return bool(settings.PUBLIC_METRICS) or (
            peer_address(request) in ("127.0.0.1", "::1")
            and host in settings.LOOPBACK_HOSTS
            and not any(name.startswith(("X-Forwarded-", "Forwarded")) for name in request.headers)
        )

    def get(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(
            generate_latest(MetricsRegistry(getattr(request, "actor", None))),
            content_type=CONTENT_TYPE_LATEST,
        )
