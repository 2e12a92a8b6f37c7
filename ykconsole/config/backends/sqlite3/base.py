import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db import OperationalError, transaction
from django.db.backends.sqlite3 import base

from ykconsole.config.backends.faults import BRIEF_WAIT_SECONDS, DISK_FULL, LOCKED, known_cause
from ykconsole.config.backends.sqlite3.schema import DatabaseSchemaEditor

# With less than this, even a small transaction may not fit.
MIN_FREE_BYTES = 64 << 10


class DatabaseWrapper(base.DatabaseWrapper):
    """A writer waits for the lock as long as `timeout` allows, because its holder may be doing long work.

    Once one has waited in vain, the others in this process wait only briefly, until one gets the lock.
    Otherwise waiting writers would occupy the threads that readers need.
    """

    SchemaEditorClass = DatabaseSchemaEditor
    _stuck_until = 0.0

    def __init__(self, settings_dict: dict[str, Any], alias: str) -> None:
        super().__init__(settings_dict, alias)
        self._timeout = settings_dict["OPTIONS"]["timeout"]
        self._is_waiting_briefly = False
        self.execute_wrappers.append(self._execute)

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        is_stuck = self._is_stuck()
        try:
            with self._noticing_stuck_lock():
                connection: sqlite3.Connection = super().get_new_connection(
                    conn_params | {"timeout": BRIEF_WAIT_SECONDS} if is_stuck else conn_params
                )
        except sqlite3.OperationalError as error:
            # The first connection creates an index file, and SQLite calls any failure of that an I/O error.
            if error.sqlite_errorcode == sqlite3.SQLITE_IOERR_SHMSIZE and self._disk_is_full():
                error.args, error.sqlite_errorcode = ("database or disk is full",), sqlite3.SQLITE_FULL
            raise
        _set_timeout(connection, self._timeout)
        return connection

    @contextmanager
    def waiting_briefly(self) -> Iterator[None]:
        """Let the statements in this block give up quickly on a lock."""
        self.ensure_connection()
        connection, self._is_waiting_briefly = self.connection, True
        _set_timeout(connection, BRIEF_WAIT_SECONDS)
        try:
            yield
        finally:
            self._is_waiting_briefly = False
            _set_timeout(connection, self._timeout)

    def write_problem(self) -> str:
        """Return why writes are expected to fail now, or an empty string."""
        if self._disk_is_full():
            return DISK_FULL
        try:
            if self._is_stuck():
                with transaction.atomic(self.alias):  # takes the write lock, and writes nothing
                    pass
        except OperationalError:
            return LOCKED
        return ""

    def _execute(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        if self._is_waiting_briefly:
            return execute(*arguments)
        with self._noticing_stuck_lock():
            if not self._is_stuck():
                return execute(*arguments)
            changes = self.connection.total_changes
            with self.waiting_briefly():
                result = execute(*arguments)
        if self.connection.in_transaction or self.connection.total_changes != changes:
            DatabaseWrapper._stuck_until = 0
        return result

    @contextmanager
    def _noticing_stuck_lock(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except (OperationalError, sqlite3.OperationalError) as error:
            # To avoid a deadlock, SQLite may also refuse a lock without waiting.
            if known_cause(error) == LOCKED and time.monotonic() - began >= BRIEF_WAIT_SECONDS:
                DatabaseWrapper._stuck_until = time.monotonic() + self._timeout
            raise

    def _is_stuck(self) -> bool:
        return time.monotonic() < DatabaseWrapper._stuck_until

    def _disk_is_full(self) -> bool:
        return shutil.disk_usage(Path(self.settings_dict["NAME"]).parent).free < MIN_FREE_BYTES


def _set_timeout(connection: sqlite3.Connection, seconds: float) -> None:
    connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")
