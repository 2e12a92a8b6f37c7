"""What a benchmark reports."""

import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tests.support.product import Product


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"≤ {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"≥ {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return ""


def median_ms(job: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def page_getter(
    product: Product, user: str = "admin", role: str = "admin"
) -> Callable[[str], Callable[[], str]]:
    """Sign in as a new user. The result takes the path of a page or of the API, and returns a job."""
    password, url = "only-for-this-benchmark", f"{product.url}/sign-in/"
    product.call("POST", "users", {"username": user, "role": role, "password": password})
    token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', product.http.get(url).text)[0]
    product.http.post(url, {"login": user, "password": password, "csrfmiddlewaretoken": token})

    def get(path: str) -> str:
        by_token = path.startswith(("/api/", "/metrics"))
        headers = {"Authorization": f"Bearer {product.token}"} if by_token else {}
        answer = product.http.get(product.url + path, headers=headers, allow_redirects=False)
        assert answer.status_code == 200, f"{path}: {answer.status_code}"
        return answer.text

    return lambda path: partial(get, path)
