"""Sign-in, and the pages and API for users, tokens and the audit log, through a console process on SQLite."""

import random
import re
import sqlite3
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, median_ms
from tests.support.accounts import PASSWORD
from tests.support.product import Product

ACTIONS = ["session.sign-in", "override.update", "queue.update", "revision.publish", "token.create"]
LISTS = [
    "/users/",
    "/tokens/",
    "/audit/",
    "/audit/?q=tenant-77",
    "/audit/?action=queue&page=100",
    "/api/v1/users",
    "/api/v1/tokens",
    "/api/v1/audit",
    "/api/v1/audit?actor=tenant-7",
    "/api/v1/audit?action=user",
]


def run(options: Namespace, folder: Path) -> Iterator[Figure]:
    for users, entries in (200, 20_000), (2_000, 200_000):
        with Product(folder / str(users)) as product:
            product.start("console")
            fill(product.data_dir / "ykconsole.sqlite3", users, entries, random.Random(options.seed))
            yield from measure(product, f"{users:,} users and tokens, {entries:,} audit entries")


def fill(database: Path, users: int, entries: int, chance: random.Random) -> None:
    start = datetime.now(UTC).replace(tzinfo=None) - timedelta(minutes=entries)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executemany(
            "INSERT INTO accounts_user (username, password, role, is_active, single_sign_on, created_at)"
            " VALUES (?, '!', ?, 1, 0, datetime())",
            ((f"tenant-{number}", chance.choice(["viewer", "editor"])) for number in range(users)),
        )
        connection.execute(
            "INSERT INTO accounts_token (name, role, user_id, digest, prefix, created_at)"
            " SELECT 'job', role, id, username, 'yk_sample', created_at FROM accounts_user"
        )
        connection.executemany(
            "INSERT INTO accounts_auditentry (at, actor, action, target, detail, address)"
            " VALUES (?, ?, ?, ?, ?, '')",
            (
                (
                    str(start + timedelta(minutes=number)),
                    f"tenant-{chance.randrange(users)}",
                    chance.choice(ACTIONS),
                    f"root.tenant-{chance.randrange(users)}",
                    f"max vcore {chance.randrange(100)} to {chance.randrange(100)}",
                )
                for number in range(entries)
            ),
        )


def measure(product: Product, size: str) -> Iterator[Figure]:
    def get(path: str) -> str:
        response = product.http.get(product.url + path, timeout=120, allow_redirects=False)
        assert response.status_code == 200, path
        return response.text

    def sign_in() -> None:
        product.http.cookies.clear()
        token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', get("/sign-in/"))[0]
        form = {"login": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token}
        assert product.http.post(f"{product.url}/sign-in/", form, allow_redirects=False).is_redirect

    product.call("POST", "users", {"username": "admin", "role": "admin", "password": PASSWORD})
    yield Figure(f"Sign in, with its password hash; {size}", median_ms(sign_in, 3), "ms")
    yield Figure(f"Check a token; {size}", median_ms(lambda: product.call("GET", "whoami"), 21), "ms")
    for path in [*LISTS, "/api/v1/schema", "/readyz"]:
        yield Figure(f"`{path}`; {size}", median_ms(partial(get, path)), "ms", at_most=200)
    yield Figure(f"The audit log as CSV; {size}", median_ms(partial(get, "/audit/?format=csv"), 1), "ms")
