"""The periodic task that reads real use. It has a thread of its own, so Prometheus can delay nothing else."""

from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from ykconsole.advice.collecting import collect_next, prune
from ykconsole.advice.models import Day
from ykconsole.clients.prometheus import PrometheusClient, PrometheusError
from ykconsole.config import env_vars
from ykconsole.worker.periodic import periodic

PERIOD_SECONDS = 60


def connect() -> PrometheusClient:
    """The token is read each time, because a mounted one is rotated."""
    try:
        token = env_vars.get_str("PROMETHEUS_TOKEN")
    except ImproperlyConfigured as error:
        raise PrometheusError(str(error)) from None
    environment = settings.ENVIRONMENT
    return PrometheusClient(environment.prometheus_url, token, environment.prometheus_ca_file)


@periodic(seconds=PERIOD_SECONDS)
def summarise_use() -> None:
    prune(began := timezone.now())
    while settings.ENVIRONMENT.prometheus_url and timezone.now() < began + timedelta(seconds=PERIOD_SECONDS):
        if not (day := collect_next(connect, timezone.now())) or day.state == Day.FAILED:
            break
