"""Chooses what a command works on: a console's REST API, or the same API in this process, on the database."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ykconsole.cli import options
from ykconsole.cli.options import option
from ykconsole.cli.startup import open_database

if TYPE_CHECKING:
    from ykconsole.clients.console import ConsoleClient, Transport

# These say where the database and the cluster are. A console has its own.
LOCAL_OPTIONS = ("data_dir", "kubeconfig", "in_cluster", "relaxed_x509", "namespace", "yunikorn_namespace")
_GIVEN = "ykconsole.given"


def _is_typed(context: click.Context, name: str) -> bool:
    """Return whether the option is on the command line, before or after the command's name."""
    sources = (each.get_parameter_source(name) for each in (context, context.find_root()))
    return ParameterSource.COMMANDLINE in sources


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    # A command's variable or default must not replace an option that came before the command's name.
    name, given = str(parameter.name), context.meta.setdefault(_GIVEN, {})
    if name not in given or context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
        given[name] = value


def _server_options(hidden: bool = False) -> Callable[[options.F], options.F]:
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember, "hidden": hidden}
    return options.together(
        option("--server", metavar="URL", help="Work through this console, not on a database.", **shared),
        option("--token", metavar="TOKEN", help="An API token, for --server.", **shared),
        option("--token-file", metavar="FILE", help="Holds that token.", **shared),
        option("--ca-file", metavar="FILE", help="Trust this CA for --server, not the system's.", **shared),
        option(
            "--request-timeout",
            type=click.FloatRange(0, 86_400, min_open=True),
            default=120,
            metavar="SECONDS",
            help="For each request to --server.",
            **shared,
        ),
    )


server_options = _server_options()
# For a command that works through a console or on the database.
target_options = options.together(server_options, options.data_dir)
# For one that cannot work through a console, so that `refuse_server` can say why.
refused_server_options = _server_options(hidden=True)


def uses_server() -> bool:
    """Return whether a console is named. An option for the database wins over YKCONSOLE_SERVER."""
    context = click.get_current_context()
    is_named = context.meta[_GIVEN]["server"] is not None
    return _is_typed(context, "server") or (is_named and not _is_typed(context, "data_dir"))


def refuse_server(even_variable: bool = True) -> None:
    """Stop a command that cannot work through a console, if one is named."""
    context = click.get_current_context()
    cause = f"`{context.info_name}` cannot work through a console's REST API"
    if _is_typed(context, "server"):
        raise click.UsageError(f"{cause}. Run it where ykconsole's database is, without --server")
    if even_variable and uses_server():
        raise click.UsageError(
            f"YKCONSOLE_SERVER is set, and {cause}. To run it on this machine's data, unset that variable"
        )
    options.export("server", None)  # for child processes


def refuse_server_when_offline() -> None:
    if _is_typed(click.get_current_context(), "server"):
        raise click.UsageError("--policy works offline, so give it or --server, not both")


def connect() -> "ConsoleClient":
    from ykconsole.clients.console import ConsoleClient

    return ConsoleClient(_http_transport() if uses_server() else _in_process_transport())


def _in_process_transport() -> "Transport":
    context = click.get_current_context()
    if _is_typed(context, "token") or _is_typed(context, "token_file"):
        raise click.UsageError("a token needs --server. Without both, the command works on the database")
    open_database()
    given = context.meta[_GIVEN]
    if (given["token"] or given["token_file"]) and not _is_typed(context, "data_dir"):
        options.warn(["a token is set but YKCONSOLE_SERVER is not, so this works on the database"])
    from ykconsole.cli.in_process import InProcessTransport

    return InProcessTransport()


def _http_transport() -> "Transport":
    from ykconsole.clients.console_http import HttpTransport, base_url, is_loopback

    context = click.get_current_context()
    given = context.meta[_GIVEN]
    for name in LOCAL_OPTIONS:
        if _is_typed(context, name):
            typed = f"--{name.replace('_', '-')}"
            raise click.UsageError(f"{typed} has no effect with --server: the console uses its own settings")
    try:
        url = base_url(given["server"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--server") from None
    token = _read_token(context)
    if url.startswith("http:") and not is_loopback(url):
        options.warn([f"{url} is not https, so the token is sent unencrypted"])
    return HttpTransport(
        url, token, given["ca_file"], given["request_timeout"], lambda text: click.echo(text, err=True)
    )


def _read_token(context: click.Context) -> str:
    token, file = (context.meta[_GIVEN][name] for name in ("token", "token_file"))
    if token and file and _is_typed(context, "token") == _is_typed(context, "token_file"):
        raise click.UsageError("give --token or --token-file, not both")
    if file and not _is_typed(context, "token"):
        try:
            with Path(file).open(encoding="utf-8-sig") as stream:
                token = stream.read(4096)
        except (OSError, UnicodeError) as error:
            # The name is left out, because it may be the token itself.
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise click.BadParameter(f"cannot be read: {cause}", param_hint="--token-file") from None
    if not (token := (token or "").strip()):
        raise click.UsageError("--server needs a token: set YKCONSOLE_TOKEN, or give --token or --token-file")
    return str(token)
