"""The `ykconsole` command. Its modules import Django, Celery and the engine only inside a command."""

from typing import Any

import click

from ykconsole.cli import (
    administration,
    backups,
    cluster,
    components,
    connection,
    offline,
    options,
    publishing,
    testing,
)
from ykconsole.config.garbage_collection import tune_for_throughput

# What to do about a refusal, by its code in the API.
ADVICE = {
    "unpublished_edits": "To discard, add --discard-draft.",
    "disruptive": "To go ahead, add --allow-disruption.",
    "needs_approval": (
        "To propose it, add --draft. Once it is approved, publish it in the console, or apply the same files "
        "again. An admin can add --override-reason. A service token needs no approval."
    ),
    "precondition_failed": "Someone has published since the verdict was reached. Run the command again.",
    "nothing_to_adopt": "If YuniKorn runs elsewhere, ykconsole needs --yunikorn-namespace.",
}


def _user_message(error: Exception) -> str | None:
    """Return the message for a failure that the user can correct, or None for a bug."""
    from ykconsole.clients.console import ConsoleError
    from ykconsole.engine.problems import Invalid

    # These come first, so that a command that works offline or through a console never loads Django.
    match error:
        case click.ClickException() | click.exceptions.Exit() | click.Abort():
            return None
        case BrokenPipeError():  # Click ends quietly on this, as in `ykconsole export | head`
            return None
        case ConsoleError():
            return f"{error}\n{ADVICE.get(error.code, '')}".rstrip()
        case Invalid() | OSError():
            return str(error)

    import sqlite3

    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError, OperationalError

    from webhook.options import StartupError
    from ykconsole.backup.checks import BackupError
    from ykconsole.clients.kubernetes import ClusterError
    from ykconsole.common.errors import RequestRefused

    match error:
        case OperationalError() | sqlite3.DatabaseError():
            return f"cannot use the database: {error}"
        case DatabaseError():
            return f"the database refused: {error}"
        case RequestRefused() | BackupError() | ClusterError() | StartupError() | ImproperlyConfigured():
            return str(error)
    return None


class RootGroup(click.Group):
    """The root command group. It shows expected failures as a message, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if (message := _user_message(error)) is None:
                raise
            raise click.ClickException(options.printable(message)) from None


@click.group(
    cls=RootGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="ykconsole", prog_name="ykconsole")
@connection.server_options
def main() -> None:
    """Console, REST API and admission webhook for Kubernetes clusters that run Apache YuniKorn.

    To look around without a cluster, run `ykconsole up --demo`.
    """
    tune_for_throughput()


for _module in (components, publishing, offline, testing, cluster, administration, backups):
    for _command in _module.COMMANDS:
        main.add_command(_command)
