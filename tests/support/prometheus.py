"""A throwaway Prometheus on loopback, backfilled with cAdvisor's series."""

import itertools
import subprocess

import requests

from tests.support.processes import Process, free_port, program

CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
PERIODS, THROTTLED = "container_cpu_cfs_periods_total", "container_cpu_cfs_throttled_periods_total"


def gauge(name, labels, start, values, interval=300):
    """Return OpenMetrics lines. Each value is at the end of its interval. None is a lost scrape."""
    series = name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
    return "".join(
        f"{series} {value} {start + interval * step}\n"
        for step, value in enumerate(values, 1)
        if value is not None
    )


def counter(name, labels, start, rates, interval=300):
    """Return the lines of a counter that has long been running, and grows by `rates` a second."""
    totals = itertools.accumulate((interval * (rate or 0) for rate in rates), initial=10_000)
    scraped = (None if rate is None else total for total, rate in zip(totals, [0, *rates], strict=True))
    return gauge(name, labels, start - interval, scraped, interval)


class Prometheus(Process):
    def __init__(self, folder, lines, *options):
        server, tool, self.url = program("prometheus"), program("promtool"), f"http://127.0.0.1:{free_port()}"
        samples, data, config = folder / "samples.txt", folder / "tsdb", folder / "prometheus.yml"
        with samples.open("w") as file:
            file.writelines(lines)
            file.write("# EOF\n")
        backfill = [tool, "tsdb", "create-blocks-from", "--max-block-duration=500h", "openmetrics"]
        subprocess.run([*backfill, samples, data], check=True, capture_output=True)
        samples.unlink()
        config.write_text("{}")
        command = [server, f"--config.file={config}", f"--storage.tsdb.path={data}", *options]
        super().__init__(
            [*command, f"--web.listen-address={self.url.removeprefix('http://')}"],
            folder / "prometheus.log",
            ready=lambda: requests.get(f"{self.url}/-/ready", timeout=5).ok,
        )
