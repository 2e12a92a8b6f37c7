"""Finds the installation that a command works on, without making one by accident.

Loading Django's settings creates the data folder, the secret key and the SQLite file. So these functions run
before that.
"""

import atexit
import os
import secrets
import shutil
import tempfile
from pathlib import Path

import click

from ykconsole.cli import options
from ykconsole.config import env_vars
from ykconsole.config.environment import read_environment


def uses_postgresql() -> bool:
    return bool(env_vars.get_str("DATABASE_URL"))


def uses_default_place() -> bool:
    """Return whether the user has not said where the database is.

    The image names its home folder as the data folder, for every container. That is a default too.
    """
    folder, home = os.environ.get(options.variable_of("data-dir")), os.environ.get("HOME")
    is_default = not folder or bool(home and Path(folder).resolve() == Path(home).resolve())
    return is_default and not uses_postgresql()


def sqlite_file() -> Path:
    return read_environment().data_dir / env_vars.SQLITE_FILE_NAME


def is_missing() -> bool:
    """Return whether no database is named, and there is none in the default place."""
    return uses_default_place() and not sqlite_file().exists()


def missing_error() -> click.ClickException:
    file = sqlite_file()
    demo = file.parent / "demo"
    lines = [
        f"there is no ykconsole database at {file}.",
        "- To use an installation, give its --data-dir, or set YKCONSOLE_DATABASE_URL.",
        *([f"- To use the demo, give --data-dir {demo}"] if (demo / file.name).exists() else []),
        "- To work through a console's REST API, as in a pipeline, give --server and a token.",
        "- To start a new installation, run `ykconsole up` or `ykconsole migrate`.",
    ]
    return click.ClickException("\n".join(lines))


def avoid_new_files() -> None:
    """Keep a command from storing a secret key, or from making a data folder only for the broker."""
    data_dir = read_environment().data_dir
    if not (env_vars.get_str("SECRET_KEY") or (data_dir / env_vars.SECRET_KEY_FILE_NAME).exists()):
        # Django needs a key, but it protects only sessions, and no command makes one.
        options.export("secret-key", secrets.token_urlsafe(48))
    if uses_postgresql() and not env_vars.get_str("REDIS_URL") and not data_dir.exists():
        # No worker reads this host's broker. The worker's timer finds what the command publishes.
        use_temporary_folder()


def use_temporary_folder() -> None:
    """Switch to a data folder that is deleted when the command ends."""
    folder = tempfile.mkdtemp(prefix="ykconsole-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options.export("data-dir", folder)
