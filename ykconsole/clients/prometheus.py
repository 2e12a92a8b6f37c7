"""A client for Prometheus's query API, and the queries for cAdvisor. Every call is bounded."""

import re
import ssl
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import urlencode

import msgspec
import urllib3
from msgspec import Struct

from ykconsole.engine.advice.profiles import STEP_SECONDS, STEPS_PER_DAY, STEPS_PER_HOUR
from ykconsole.engine.advice.summaries import PodUse
from ykconsole.engine.k8s.resources import Resource

TIMEOUT_SECONDS = 30
MAX_REPLY_BYTES, MAX_SERIES = 32 * 2**20, 2000
DAY_SECONDS = STEP_SECONDS * STEPS_PER_DAY

# Prometheus 2 counts a sample at the very start of a range, and 3 does not. One second settles it for both.
_USE_QUERIES: dict[Resource, str] = {
    "cpu": f"1000 * rate(container_cpu_usage_seconds_total%s[{STEP_SECONDS + 1}s])",
    "memory": f"max_over_time(container_memory_working_set_bytes%s[{STEP_SECONDS - 1}s])",
}
# Two scrapers of one node, or a restarted container, give several series for one container.
_ONCE_EACH = "max by (namespace, pod, container) (%s)"
# The pod's own cgroup has no container name, and Docker's pause container is named POD.
_CONTAINERS = 'container!="",container!="POD"'
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")

PodName = tuple[str, str]  # with its namespace first


class PrometheusError(Exception):
    """Prometheus could not be reached, or its answer cannot be used."""


class TooMuchData(PrometheusError):
    """Prometheus works, but this query passes its limits or ours."""


class _Series(Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []

    @property
    def pod(self) -> PodName:
        return self.metric.get("namespace", ""), self.metric.get("pod", "")


class _Data(Struct):
    result: list[_Series]


class _Reply(Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []
    is_partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics


class PrometheusClient:
    def __init__(
        self, url: str, token: str = "", ca_file: str = "", timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self.url, self.timeout, self._token = url.rstrip("/"), timeout, token
        if not re.fullmatch("[!-~]*", token):
            raise PrometheusError("the token must be one line of ASCII, without spaces")
        try:
            context = ssl.create_default_context(cafile=ca_file) if ca_file else None
        except ssl.SSLError:
            raise PrometheusError(
                f"the CA file {ca_file} must hold certificates as PEM, in ASCII or UTF-8"
            ) from None
        except OSError as error:
            raise PrometheusError(f"the CA file {ca_file} cannot be used: {error}") from None
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._http = urllib3.PoolManager(retries=False, headers=headers, ssl_context=context)

    def check(self) -> None:
        """Raise unless it answers a query."""
        self._query("vector(1)", 0, 0)

    def read_day(self, pods: Collection[PodName], start: int) -> dict[PodName, PodUse]:
        """Return what these pods used in the day from `start`.

        The reply also has any pod with one of the names in another of the namespaces.
        """
        found: dict[PodName, PodUse] = defaultdict(PodUse)
        namespaces, names = (_any_of(pod[part] for pod in pods) for part in (0, 1))
        if not namespaces or not names:
            return found
        selector = f"{{namespace=~`{namespaces}`,pod=~`{names}`,{_CONTAINERS}}}"
        first, last = start + STEP_SECONDS, start + DAY_SECONDS
        for resource, query in _USE_QUERIES.items():
            for series in self._query(_ONCE_EACH % (query % selector), first, last):
                by_container = found[series.pod].series.setdefault(resource, {})
                by_container[series.metric.get("container", "")] = _steps(series, first)
        for field in ("periods", "throttled_periods"):
            increase = f"increase(container_cpu_cfs_{field}_total{selector}[{DAY_SECONDS}s])"
            # Adding up by cgroup first keeps the periods of a container's earlier runs.
            query = f"sum by (namespace, pod) (max by (namespace, pod, container, id) ({increase}))"
            for series in self._query(query, last, last):
                setattr(found[series.pod], field, _steps(series, last)[0] or 0)
        return found

    def count_steps(self, namespaces: Iterable[str], start: int) -> dict[str, float]:
        """Return the steps that each namespace's pods ran for in the day from `start`, by an hourly count."""
        series = f"container_memory_working_set_bytes{{namespace=~`{_any_of(namespaces)}`,{_CONTAINERS}}}"
        query, hour = (
            f"count by (namespace) (max by (namespace, pod) ({series}))",
            STEP_SECONDS * STEPS_PER_HOUR,
        )
        counts = self._query(query, start + hour // 2, start + DAY_SECONDS, hour)
        return {each.pod[0]: STEPS_PER_HOUR * sum(filter(None, _steps(each, start))) for each in counts}

    def _query(self, query: str, first: int, last: int, step: int = STEP_SECONDS) -> list[_Series]:
        fields = {"query": query, "start": first, "end": last, "step": step}
        limits = {"timeout": self.timeout, "limit": MAX_SERIES + 1}
        status, body = self._post(fields | limits)
        if 300 <= status < 400:
            raise PrometheusError(f"HTTP {status}: a redirect is not followed, so give the final URL")
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise PrometheusError(f"HTTP {status}: {_hint(status)}") from None
        if status != 200 or reply.status != "success" or reply.data is None:
            kind = TooMuchData if "too many samples" in reply.error else PrometheusError
            raise kind(f"HTTP {status}: {self._quote(reply.error) if reply.error else _hint(status)}")
        if len(reply.data.result) > MAX_SERIES:
            raise TooMuchData(f"the reply has over {MAX_SERIES:,} series")
        if reply.warnings or reply.is_partial:
            raise PrometheusError(f"the reply may be partial: {self._quote('; '.join(reply.warnings))}")
        return reply.data.result

    def _quote(self, text: str) -> str:
        return repr(self._without_token(text))

    def _without_token(self, text: str) -> str:
        """A proxy may repeat the token in its error, and every viewer can read the errors."""
        return (text.replace(self._token, "<token>") if self._token else text)[:200]

    def _post(self, fields: dict[str, object]) -> tuple[int, bytearray]:
        # The socket's timeout stops a reply that sends nothing. The deadline stops one that is very slow.
        deadline, body = time.monotonic() + 2 * self.timeout, bytearray()
        try:
            with self._http.request(
                "POST",
                f"{self.url}/api/v1/query_range",
                body=urlencode(fields),
                timeout=self.timeout,
                redirect=False,  # the token must reach no other address
                preload_content=False,
            ) as response:
                while chunk := response.read1(2**18):
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooMuchData(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise PrometheusError(f"the reply took over {2 * self.timeout:g} s")
                return response.status, body
        except urllib3.exceptions.ReadTimeoutError as error:
            raise PrometheusError(f"no reply in {self.timeout:g} s") from error
        except urllib3.exceptions.HTTPError as error:
            raise PrometheusError(
                f"cannot connect: {self._without_token(str(error.__cause__ or error))}"
            ) from error


def _hint(status: int) -> str:
    if status in (401, 403):
        return "check the token"
    return "it is busy or down" if status == 429 or status >= 500 else "the reply is not from a query API"


def _any_of(names: Iterable[str]) -> str:
    """Return a pattern of plain choices, which Prometheus looks up without scanning its index."""
    return "|".join(name.replace(".", r"\.") for name in sorted(set(names)) if _NAME.fullmatch(name))


def _steps(series: _Series, first: int) -> list[float | None]:
    steps: list[float | None] = [None] * STEPS_PER_DAY
    try:
        for moment, text in series.values:
            step, value = int(moment - first) // STEP_SECONDS, float(text)
            # This also leaves out NaN, and values whose squares would overflow.
            if 0 <= step < STEPS_PER_DAY and 0 <= value < 1e18:
                steps[step] = value
    except ValueError:
        raise PrometheusError("the reply has a value that is not a number") from None
    return steps
