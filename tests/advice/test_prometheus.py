"""Reading a real Prometheus, and what happens when it fails."""

import math
import random
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
import requests

from tests.support.processes import eventually, free_port, program
from tests.support.product import Product
from tests.support.prometheus import CPU, MEMORY, PERIODS, THROTTLED, Prometheus, counter, gauge
from ykconsole.advice import collecting, tasks
from ykconsole.advice.advisor import Advisor
from ykconsole.advice.day_pods import pods_of, start_of
from ykconsole.advice.evidence import read_rows, real_use
from ykconsole.advice.models import Day, GroupSummary
from ykconsole.clients import prometheus as client_module
from ykconsole.clients.prometheus import PrometheusClient, PrometheusError, TooMuchData
from ykconsole.engine.advice.advising import GroupDay, advise
from ykconsole.engine.advice.summaries import PodUse, Summariser
from ykconsole.workloads.models import Gap, Pod, PodRecord, Source
from ykconsole.workloads.observe.archive import archive

NOW = datetime.now(UTC).replace(hour=12)
DAYS = [NOW.date() - timedelta(days=age) for age in range(5, 0, -1)]
START, STEPS = int(start_of(DAYS[0]).timestamp()), 288 * len(DAYS)
OUTAGE = range(288 + 100, 288 + 140)  # on the second day
NAMES = ("web-0", "web.1", "web-2")
PODS = [("shop", name) for name in NAMES]
SIZES = {"limits": {"cpu": "2", "memory": "4Gi"}, "requests": {"cpu": "1", "memory": "3Gi"}}
SPEC = msgspec.json.encode({"containers": [{"name": "main", "resources": SIZES}, {"name": "proxy"}]}).decode()


def made_up(name, container):
    """Cores and bytes for each step."""
    rng = random.Random(name + container)
    levels = [1 + 0.4 * math.sin(step * 2 * math.pi / 288) + rng.uniform(-0.3, 0.3) for step in range(STEPS)]
    return [level / 2 for level in levels], [int(level * 2**30) for level in levels]


def scraped(name, container):
    cores, sizes = (
        [None if n in OUTAGE else v for n, v in enumerate(each)] for each in made_up(name, container)
    )
    restart = 288 * 3 + 50 if name == "web-2" else STEPS
    for replica in ("a", "b"):
        for run, (first, last) in enumerate([(0, restart), (restart, STEPS)]):
            labels = {"namespace": "shop", "pod": name, "container": container, "id": run, "replica": replica}
            start = START + 300 * first
            yield counter(CPU, labels, start, cores[first:last])
            yield gauge(MEMORY, labels, start, sizes[first:last])
            yield counter(PERIODS, labels, start, [10] * (last - first))
            yield counter(THROTTLED, labels, start, [2] * (last - first))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    lines = [line for name in NAMES for container in ("main", "proxy") for line in scraped(name, container)]
    for labels in (
        {"namespace": "shop", "pod": "web-0"},
        {"namespace": "shop", "pod": "web-0", "container": "POD"},
        {"namespace": "shop", "pod": "web-1", "container": "main"},
        {"namespace": "other", "pod": "web-0", "container": "main"},
    ):
        lines += counter(CPU, labels, START, [9] * STEPS), gauge(MEMORY, labels, START, [2**36] * STEPS)
    with Prometheus(tmp_path_factory.mktemp("prometheus"), lines) as server:
        yield server


@pytest.fixture
def pods(sample):
    pod = Pod.objects.get(name="storefront-0")
    for model in (Pod, PodRecord, Day, GroupSummary):
        model.objects.all().delete()
    vars(pod).update(spec=SPEC, submitted="", started_at=start_of(DAYS[0]), cpu=1000, memory=3 << 30)
    for name in NAMES:
        pod.uid = pod.name = name
        pod.save()
    ended_at = start_of(DAYS[-1]) + timedelta(hours=20)
    Pod.objects.filter(name="web-0").update(ended_at=ended_at, gone_at=ended_at, live=False)
    archive(["web-0"], NOW, waits_for_queue=False)
    Source.objects.update(fresh_at=NOW)


def use_url(settings, url):
    settings.ENVIRONMENT = msgspec.structs.replace(settings.ENVIRONMENT, prometheus_url=url)


def test_a_real_prometheus_gives_the_advice_that_the_engine_does(prometheus, pods, settings, client_as):
    use_url(settings, prometheus.url)
    for _ in DAYS:
        collecting.collect_next(tasks.connect, NOW)
    assert [day.state for day in Day.objects.order_by("day")] == ["whole", "partial", *["whole"] * 3]

    rows = []
    for number in (0, 2, 3, 4):
        summariser, steps = Summariser(), slice(288 * number, 288 * (number + 1))
        for pod in pods_of(DAYS[number]):
            series = {container: made_up(pod.name, container) for container in ("main", "proxy")}
            cpu = {name: [1000 * cores for cores in each[0][steps]] for name, each in series.items()}
            summariser.add(
                pod, PodUse({"cpu": cpu, "memory": {name: each[1][steps] for name, each in series.items()}})
            )
        rows += (GroupDay(DAYS[number], *item) for item in summariser.summaries().items())
    advisor = Advisor(None)
    override, advice = advisor.for_subject("namespace", "shop")
    assert advice == advise(override, advisor.reach, rows, {"cpu": 16_000, "memory": 60 << 30})
    assert (advice.days, round(advice.cpu.mean_percent), round(advice.memory.mean_percent)) == (4, 25, 25)

    stored = sorted(read_rows(None)["shop"], key=lambda row: row.day)
    assert [row.summary.cpu.used for row in stored] == pytest.approx([row.summary.cpu.used for row in rows])
    assert [row.summary.throttled_periods / row.summary.periods for row in stored] == pytest.approx([0.2] * 4)
    assert Day.objects.get(day=DAYS[-1]).pods == 3
    assert f"{DAYS[1]}: Prometheus lacks most" in client_as("viewer").get("/usage/advice/").text


@pytest.mark.parametrize("limit", ["MAX_SERIES", "MAX_REPLY_BYTES"])
def test_a_reply_is_bounded(prometheus, monkeypatch, limit):
    monkeypatch.setattr(client_module, limit, 2)
    with pytest.raises(TooMuchData):
        PrometheusClient(prometheus.url).read_day(PODS, START)


def test_a_namespace_with_too_many_series_costs_only_itself(prometheus, pods, monkeypatch):
    pod = Pod.objects.get(name="web-2")
    for number in range(3):
        vars(pod).update(uid=str(number), namespace="other", name="web-0")
        pod.save()
    monkeypatch.setattr(client_module, "MAX_SERIES", 2)
    collecting.collect(lambda: PrometheusClient(prometheus.url), DAYS[0], NOW)
    assert [row.name for row in real_use(None, "namespace")] == ["other"]


def test_an_absent_prometheus_is_shown_and_tried_again(pods, settings, client_as):
    use_url(settings, f"http://127.0.0.1:{free_port()}")
    for minutes in (0, 1, 16):
        collecting.collect_next(tasks.connect, NOW + timedelta(minutes=minutes))
    tried = [(day.state, day.read_at - NOW) for day in Day.objects.order_by("-day")]
    assert tried == [("failed", timedelta(minutes=16)), ("failed", timedelta(minutes=1))]
    assert "Prometheus could not be read" in client_as("viewer").get("/usage/real/").text


@pytest.mark.parametrize("known", [4, 3, 0])
def test_days_before_the_first_run_count_where_their_pods_still_exist(prometheus, pods, settings, known):
    use_url(settings, prometheus.url)
    Gap.objects.create(source=Source.PODS, start=None, end=NOW)
    pod = Pod.objects.get(name="web-2")
    for model in (Pod, PodRecord):
        model.objects.all().delete()
    for pod.name in (*NAMES, "web-1")[:known]:
        pod.uid = pod.name
        pod.save()
    tasks.summarise_use.function()
    if not known:
        assert [(day.day, day.state) for day in Day.objects.all()] == [(DAYS[-1], "partial")]
        return
    assert Day.objects.count() == len(DAYS)
    advice = Advisor(None).for_subject("namespace", "shop")[1]
    assert (advice.days, bool(advice.cpu)) == ((4, True) if known == 4 else (0, False))


def test_a_day_with_unknown_pods_does_not_count_as_no_use(sample, client_as):
    days = sorted(Day.objects.values_list("day", flat=True))

    def used():
        return next(row.cpu.used for row in real_use(None, "namespace") if row.name == "sandbox")

    diluted = used()
    Day.objects.filter(day__in=days[:-2]).update(cause=collecting.UNKNOWN_PODS)
    assert used() == pytest.approx(diluted * len(days) / 2, abs=5)
    assert "did not watch 5 of the days" in client_as("viewer").get("/usage/real/").text


def test_a_gang_counts_as_one_when_resized_and_not_when_left_alone(pods):
    member = {"yunikorn.apache.org/task-group-name": "workers"}
    record = {"ykconsole/override": '{"revision":1,"gangLeftAlone":"a LimitRange"}'}
    Pod.objects.filter(name="web.1").update(annotations=member, override="batch")
    Pod.objects.filter(name="web-2").update(annotations=member | record)
    found = {pod.name: (pod.group.kind, pod.shape.limited["cpu"].limit) for pod in pods_of(DAYS[0])}
    assert found == {"web-0": ("plain", 2000), "web.1": ("gang", 1000), "web-2": ("skipped", 1000)}


def test_old_summaries_are_dropped(sample):
    collecting.prune(NOW + timedelta(days=33))
    assert (
        {row.day for row in GroupSummary.objects.all()}
        == {day.day for day in Day.objects.all()}
        == set(DAYS[-2:])
    )


@pytest.fixture
def faulty():
    """A server that gives the answer in `reply`, or none, and notes the requests."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.seen.append((self.path, self.headers["Authorization"]))
            if not server.reply:
                done.wait()
                return
            self.send_response(server.reply[0])
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(server.reply[1])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        done.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((307, b""), "redirect is not followed"),
        ((401, b"Unauthorized"), "check the token"),
        ((401, b'{"status":"error","error":"no such token: secret"}'), "no such token: <token>'$"),
        ((403, b'{"kind":"Status","status":"Failure"}'), "check the token"),
        ((502, b"<html>"), "busy or down"),
        ((200, b"<html>"), "not from a query API"),
        (
            (200, b'{"status":"success","data":{"result":[]},"warnings":["a store is down"]}'),
            "may be partial",
        ),
        ((200, b'{"status":"success","data":{"result":[{"metric":{},"values":[[1,"x"]]}]}}'), "not a number"),
        ((503, b'{"status":"error","error":"query timed out"}'), "query timed out"),
        (None, "no reply in"),
    ],
)
def test_a_bad_reply_is_named_and_the_token_goes_nowhere_else(faulty, reply, message):
    faulty.reply = reply
    with pytest.raises(PrometheusError, match=message):
        PrometheusClient(faulty.url, "secret", timeout=30 if reply else 0.2).read_day(PODS, START)
    assert set(faulty.seen) <= {("/api/v1/query_range", "Bearer secret")}


def test_the_token_file_is_read_again_for_each_day(faulty, settings, tmp_path, monkeypatch):
    use_url(settings, faulty.url)
    faulty.reply = 200, b'{"status":"success","data":{"result":[]}}'
    monkeypatch.setenv("YKCONSOLE_PROMETHEUS_TOKEN_FILE", str(file := tmp_path / "token"))
    with pytest.raises(PrometheusError, match="TOKEN_FILE cannot be read"):
        tasks.connect()
    for token in ("old", "new"):
        file.write_text(f"{token}\r\n")
        tasks.connect().read_day(PODS, START)
        assert faulty.seen[-1][1] == f"Bearer {token}"


def test_a_binary_ca_file_is_told_what_it_should_be(tmp_path):
    (file := tmp_path / "ca.cer").write_bytes(b"\x30\x82\x03\x01")
    with pytest.raises(PrometheusError, match="must hold certificates as PEM"):
        PrometheusClient("https://127.0.0.1", ca_file=str(file))


@pytest.mark.slow
def test_a_private_ca_is_trusted_only_when_given(tmp_path):
    key, certificate, config = (tmp_path / name for name in ("key", "crt", "web.yml"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    config.write_text(f"tls_server_config: {{cert_file: {certificate}, key_file: {key}}}")
    server = Prometheus(tmp_path, scraped("web-0", "main"), f"--web.config.file={config}")
    url = server.url.replace("http:", "https:")
    server.ready = lambda: requests.get(f"{url}/-/ready", verify=certificate, timeout=5).ok
    with server:
        assert PODS[0] in PrometheusClient(url, ca_file=str(certificate)).read_day(PODS, START)
        with pytest.raises(PrometheusError, match="certificate verify failed"):
            PrometheusClient(url).read_day(PODS, START)


def test_the_worker_takes_the_options_and_a_refusal_harms_nothing_else(faulty, kube, tmp_path):
    faulty.reply = 401, b"Unauthorized"
    (token := tmp_path / "token").write_text("secret\n")
    with Product(tmp_path / "product", kube, register=False) as product:
        refused = product.run("worker", "--prometheus-url", "http://a:b@127.0.0.1:1", status=2)
        assert "no user, password" in refused.stderr
        # A day is due once the mirror has been read. Starting again then saves waiting for the next period.
        first = product.start("up")
        eventually(
            lambda: [
                s for s in product.call("GET", "sources")["results"] if s["name"] == "pods" and s["freshAt"]
            ]
        )
        first.stop()
        product.start("up", "--prometheus-url", faulty.url, "--prometheus-token-file", token)
        (day,) = eventually(lambda: product.call("GET", "usage/prometheus")["days"], timeout=120)
        assert (day["state"], day["cause"]) == ("failed", "HTTP 401: check the token")
        assert faulty.seen[0][1] == "Bearer secret"
        assert product.http.get(f"{product.url}/readyz").ok
