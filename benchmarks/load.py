"""Load for an admission webhook: wrk sends varied reviews, and we read the server's CPU time and memory."""

import contextlib
import json
import os
import random
import subprocess
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import ROOT, program

SIZES = ("small", "spark", "large")

# Requests are built once, so that wrk spends its time sending. It sends them round robin.
SCRIPT = """
local requests, position = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  position = position % #requests + 1
  return requests[position]
end
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("RESULT %d %d %d %d %d %d", summary.requests, summary.duration, errors,
    latency:percentile(50), latency:percentile(99), latency.max))
end
"""
# Each connection first waits out the handshakes of all, which would otherwise be the slowest calls.
PACING = """
local calls = 0
function delay()
  calls = calls + 1
  return math.random(0, 2 * %(pause)d) + (calls <= %(connections)d and %(settling)d or 0)
end
"""
SETTLING_MS = 500


@dataclass(frozen=True)
class Load:
    reviews: int
    seconds: float
    errors: int  # of sockets, timeouts and HTTP statuses
    p50_ms: float
    p99_ms: float
    max_ms: float
    cpu_seconds: float  # of the server

    @property
    def per_second(self) -> float:
        return self.reviews / self.seconds

    @property
    def cpu_microseconds(self) -> float:
        return self.cpu_seconds / self.reviews * 1e6


def drive(
    url: str, bodies: Sequence[bytes], pid: int, seconds: int = 3, connections: int = 16, pause_ms: int = 0
) -> Load:
    """POST one-line JSON bodies over kept-alive HTTP/1.1 from the last core; `pin` the server to the first.

    With `pause_ms`, the mean wait of a connection between calls, it offers about connections / pause reviews.
    """
    with tempfile.TemporaryDirectory() as folder:
        script, lines = Path(folder, "load.lua"), Path(folder, "bodies")
        pacing = {"pause": pause_ms, "connections": connections, "settling": SETTLING_MS}
        script.write_text(SCRIPT + (PACING % pacing if pause_ms else ""))
        lines.write_bytes(b"\n".join(bodies))
        wrk = [program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", str(script)]
        pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
        before = cpu_seconds(pid)
        output = subprocess.run([*pinned, *wrk, url, "--", lines], check=True, capture_output=True, text=True)
        spent = cpu_seconds(pid) - before
    reviews, duration, errors, *latencies = map(int, output.stdout.partition("RESULT")[2].split())
    p50, p99, longest = (latency / 1000 for latency in latencies)
    sending = duration / 1e6 - (SETTLING_MS / 1000 if pause_ms else 0)
    return Load(reviews, sending, errors, p50, p99, longest, spent)


def pin(pid: int) -> None:
    """Keep every thread of a running process, and those it starts later, on the first core."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def family(pid: int) -> list[int]:
    """The process and all its descendants."""
    children = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(member for found in children for child in found for member in family(int(child)))]


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Resident memory now, or with `VmHWM` its peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def varied_reviews(
    size: str,
    rng: random.Random,
    namespaces: Sequence[str],
    count: int = 1000,
    distinct_callers: bool = False,
) -> list[bytes]:
    """Copies of a recorded pod review that differ in uid, name, namespace, caller and resources."""
    review = json.loads((ROOT / f"tests/cases/reviews/{size}.json").read_bytes())
    request = review["request"]
    metadata, spec = request["object"]["metadata"], request["object"]["spec"]
    bodies = []
    for number in range(count):
        request["uid"] = str(uuid.UUID(int=rng.getrandbits(128)))
        request["name"] = metadata["name"] = f"pod-{rng.getrandbits(32):08x}"
        request["namespace"] = metadata["namespace"] = rng.choice(namespaces)
        request["userInfo"]["username"] = f"tenant-{number if distinct_callers else rng.randrange(200)}"
        for container in spec["containers"] + spec.get("initContainers", []):
            millicores, mebibytes = rng.randrange(1, 81) * 50, rng.randrange(2, 257) * 32
            container["resources"] = {
                "limits": {"cpu": f"{millicores * 2}m", "memory": f"{mebibytes}Mi"},
                "requests": {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"},
            }
        bodies.append(compact(review))
    return bodies


def compact(review: object) -> bytes:
    return json.dumps(review, separators=(",", ":")).encode()
