"""Commands for the database and for accounts."""

import click

from ykconsole.cli import options
from ykconsole.cli.connection import connect, refuse_server, refused_server_options, target_options
from ykconsole.cli.options import option
from ykconsole.cli.startup import load_django, open_database

# Django's commands that work on the source alone, so a checkout with no installation can run them.
DJANGO_COMMANDS_WITHOUT_DATABASE = ("check", "help", "makemigrations", "version", "--help", "-h", "--version")


@click.command()
@options.data_dir
@refused_server_options
def migrate() -> None:
    """Create or upgrade the database's tables. Several may run at once."""
    refuse_server()
    open_database(upgrade=True)
    click.echo("The database is up to date.")


@click.group()
def token() -> None:
    """Manage API tokens."""


@token.command()
@click.argument("name")
@option("--role", type=click.Choice(["viewer", "editor", "admin"]), required=True)
@option("--days", type=click.IntRange(0), default=90, help="Until it expires; 0 for never.")
@option("--team", default="", help="It sees only this team: viewer is a member, editor a lead.")
@target_options
def create(name: str, role: str, days: int, team: str) -> None:
    """Print a new token, for `Authorization: Bearer`."""
    from ykconsole.clients.console_replies import Secret

    order = {"name": name, "role": role, "days": days or None, "service": True} | (
        {"team": team} if team else {}
    )
    click.echo(connect().call("POST", "tokens", Secret, json=order).secret)


@click.command("reset-password")
@click.argument("name", default="admin")
@target_options
def reset_password(name: str) -> None:
    """Print a new password for NAME (default: admin, who is created if missing)."""
    from ykconsole.clients.console_replies import Password

    click.echo(connect().call("POST", "users/reset-password", Password, json={"username": name}).password)


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
@refused_server_options
def django(words: tuple[str, ...]) -> None:
    """Run one of Django's own commands, such as makemigrations or shell."""
    from ykconsole.cli import installation

    refuse_server()
    if installation.is_missing() and (not words or words[0] in DJANGO_COMMANDS_WITHOUT_DATABASE):
        installation.use_temporary_folder()
    load_django()
    from django.core.management import execute_from_command_line

    execute_from_command_line(["ykconsole django", *words])


COMMANDS = [migrate, token, reset_password, django]
