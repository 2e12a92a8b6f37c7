"""Turns a backup into a database that this version can run on. It works on a copy, in a staging folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.db.migrations.exceptions import InconsistentMigrationHistory
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model
from django.db.utils import ConnectionHandler

from ykconsole.accounts import audit
from ykconsole.accounts.roles import COMMAND_LINE
from ykconsole.backup import files
from ykconsole.backup.checks import BackupError, check_database
from ykconsole.config.backends.sqlite3.schema import DatabaseSchemaEditor
from ykconsole.delivery.models import (
    Delivery,
    LoadReport,
    OverwriteApproval,
    QueueAttempt,
    QueueCopy,
    Target,
    TaskRun,
)
from ykconsole.policy.published import published_revision
from ykconsole.timetable.models import Adjustment
from ykconsole.workloads.models import Source


def prepare(copy: Path, name: str) -> None:
    """Check the copy, migrate it, and record the restore in its audit log."""
    with files.connect(copy) as database:
        check_database(database, name)
    with _as_default_database(copy):
        try:
            if unknown := unknown_migration():
                raise BackupError(
                    f"{name} is from a newer version of ykconsole (it has the migration {unknown}). "
                    "Restore it with that version."
                )
            call_command("migrate", verbosity=0, skip_checks=True)
            for model in stored_models():
                model._base_manager.values_list().first()  # fails if a table or a column is missing
            _discard_outdated_state()
            audit.record(COMMAND_LINE, "database.restore", name, f"at {published_revision()}")
        except (DatabaseError, InconsistentMigrationHistory) as error:
            raise BackupError(f"{name} cannot be brought up to this version: {error}.") from None


def stored_models() -> list[type[Model]]:
    """Return every model that has a table of its own."""
    models = apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.managed and not model._meta.proxy]


def unknown_migration() -> str | None:
    """Return a migration that the database has and this version does not, if there is one."""
    loader = MigrationLoader(connection)
    squashed = {key for migration in loader.disk_migrations.values() for key in migration.replaces}
    unknown = loader.applied_migrations.keys() - loader.disk_migrations.keys() - squashed
    return ".".join(min(unknown)) if unknown else None


def _discard_outdated_state() -> None:
    """Delete what was true only at the time of the backup."""
    # Otherwise a session that has since been ended would work again.
    Session.objects.all().delete()
    # Nothing is shown as loaded until the worker has looked at the cluster again.
    for model in (Target, LoadReport, TaskRun):
        model.objects.all().delete()
    # These would let the worker put back queues that are older than the cluster's.
    QueueCopy.objects.all().delete()
    QueueAttempt.objects.update(checksum="")
    # These would let the worker overwrite, at once, a policy that was published after the backup.
    OverwriteApproval.objects.filter(from_revision__lte=published_revision().number).delete()
    # The cluster may be at any point of its schedules, and that is not drift.
    if not Adjustment.objects.filter(ended_at=None).exists():
        Delivery.objects.update(switch=0)
    # The cursors may be from another cluster, so the worker must read everything again.
    Source.objects.update(cursor="")


@contextmanager
def _as_default_database(file: Path) -> Iterator[None]:
    """Send every query to this file. With a second alias, a migration could still reach the real database."""
    options = {"init_command": "PRAGMA journal_mode=DELETE; PRAGMA synchronous=OFF"}
    settings = {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options}
    real, copy = (
        connections[DEFAULT_DB_ALIAS],
        ConnectionHandler({DEFAULT_DB_ALIAS: settings})[DEFAULT_DB_ALIAS],
    )
    copy.SchemaEditorClass = DatabaseSchemaEditor
    connections[DEFAULT_DB_ALIAS] = copy
    try:
        with connection.cursor() as cursor:
            # Building an index sorts in temporary files, and in a container /tmp may be memory.
            folder = str(file.parent).replace("'", "''")
            cursor.execute(f"PRAGMA temp_store_directory = '{folder}'")
        yield
    finally:
        connection.close()
        connections[DEFAULT_DB_ALIAS] = real
