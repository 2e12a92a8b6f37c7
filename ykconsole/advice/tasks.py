"""The periodic task that reads real use. It has a thread of its own, so Prometheus can delay nothing else."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from ykconsole.advice.collecting import collect_next, prune
from ykconsole.clients.prometheus import PrometheusClient, PrometheusError
from ykconsole.config import env_vars
from ykconsole.worker.periodic import periodic


def connect() -> PrometheusClient:
    """The token is read each time, because a mounted one is rotated."""
    try:
        token = env_vars.get_str("PROMETHEUS_TOKEN")
    except ImproperlyConfigured as error:
        raise PrometheusError(str(error)) from None
    environment = settings.ENVIRONMENT
    return PrometheusClient(environment.prometheus_url, token, environment.prometheus_ca_file)


@periodic(seconds=60)
def summarise_use() -> None:
    prune(timezone.now())
    if settings.ENVIRONMENT.prometheus_url:
        collect_next(connect, timezone.now())
