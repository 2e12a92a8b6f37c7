"""Throwaway PostgreSQL and Redis servers on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.processes import Process, free_port, program


def _succeeds(*command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


class Postgres(Process):
    def __init__(self):
        initdb, server, is_ready = map(program, ("initdb", "postgres", "pg_isready"))
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="ykconsole-postgres-"))
        as_user = {"cwd": self.folder}
        if os.geteuid() == 0:
            as_user["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        data, self.port = self.folder / "data", free_port()
        subprocess.run(
            [initdb, "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", data],
            check=True,
            capture_output=True,
            **as_user,
        )
        super().__init__(
            [server, "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", self.folder],
            self.folder / "log",
            ready=lambda: _succeeds(is_ready, "-h", "127.0.0.1", "-p", str(self.port)),
            stop_signal=signal.SIGINT,
            **as_user,
        )

    def url(self, database="postgres"):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Make an empty database and return its URL."""
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Redis(Process):
    """Keeps nothing on disk, so a restart is also a flush."""

    def __init__(self, folder):
        server, client, port = program("redis-server"), program("redis-cli"), free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        super().__init__(
            [server, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder],
            folder / "redis.log",
            ready=lambda: _succeeds(client, "-u", self.url, "ping"),
        )
