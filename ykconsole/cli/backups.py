"""The commands that back up and restore the database."""

import signal
import sys
from pathlib import Path

import click

from ykconsole.cli import options
from ykconsole.cli.connection import refuse_server, refused_server_options
from ykconsole.cli.options import option
from ykconsole.cli.startup import load_django


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, readable=False, allow_dash=True))
@options.data_dir
@refused_server_options
def backup(file: str) -> None:
    """Copy the SQLite database to FILE, or with - to standard output. ykconsole can keep running."""
    refuse_server()
    from ykconsole.backup import files, saving
    from ykconsole.cli import installation

    if installation.uses_postgresql():
        raise click.ClickException(
            "this installation uses PostgreSQL, and `ykconsole backup` copies only SQLite. "
            'Run: pg_dump --format=custom --file=ykconsole.dump "$YKCONSOLE_DATABASE_URL"'
        )
    if not (database := installation.sqlite_file()).exists():
        raise installation.missing_error()
    _clean_up_when_terminated()
    if file != "-":
        size = saving.save_to_file(database, Path(file))
    elif sys.stdout.isatty():
        raise click.UsageError(
            "standard output is a terminal. Redirect it, and run `kubectl exec` without -t"
        )
    else:
        size = saving.save_to_stream(database, sys.stdout.buffer)
    click.echo(f"Backed up {files.format_size(size)}.", err=True)


@click.command()
@click.argument("file", type=options.FILE)
@option("--replace", is_flag=True, help="Go ahead even if the database has revisions or accounts.")
@options.data_dir
@refused_server_options
def restore(file: str, replace: bool) -> None:
    """Load a SQLite backup into the database, which may be PostgreSQL. ykconsole can keep running."""
    refuse_server()
    if file == "-" and sys.stdin.isatty():
        raise click.UsageError("standard input is a terminal. Redirect it, and run `kubectl exec` without -t")
    if file != "-" and (log := Path(f"{Path(file).resolve()}-wal")).exists() and log.stat().st_size:
        raise click.ClickException(
            f"{file} is not a backup, but a database whose newest changes are in {log}. "
            "Copy it with `ykconsole backup`, and restore that copy."
        )
    load_django(may_create=True)
    from ykconsole.backup import restoring
    from ykconsole.policy.published import published_revision

    _clean_up_when_terminated()
    with click.open_file(file, "rb") as stream:
        restoring.restore(stream, options.display_name(file), replace)
    click.echo(f"Restored the database, with {published_revision()}. Everyone must sign in again.")
    click.echo("Tokens and passwords are as they were at the time of the backup.")
    click.echo("If the cluster has a newer policy, it stays in effect, and the Delivery page shows drift.")


def _clean_up_when_terminated() -> None:
    """Treat SIGTERM like Ctrl-C, so that a large staged file is deleted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


COMMANDS = [backup, restore]
