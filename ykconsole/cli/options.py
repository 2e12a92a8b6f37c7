"""Options and arguments that several commands share."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import click

F = TypeVar("F", bound=Callable[..., Any])

# This stops an endless stream. It is above the engine's limit, so that the engine reports a file that is too
# large.
MAX_BYTES_READ = 32 << 20
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def variable_of(name: str) -> str:
    """Return the name of the environment variable for an option."""
    return "YKCONSOLE_" + name.removeprefix("--").replace("-", "_").upper()


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """Declare an option that can also be given as YKCONSOLE_<OPTION>."""
    long = next(name for name in names if name.startswith("--")).partition("/")[0]
    return click.option(*names, envvar=variable_of(long), show_envvar=True, show_default=True, **settings)


def export(name: str, value: object) -> None:
    """Set the option's environment variable, or remove it if the value is None or False."""
    if value is None or value is False:
        os.environ.pop(variable_of(name), None)
    else:
        os.environ[variable_of(name)] = "true" if value is True else str(value)


def setting(name: str, **settings: Any) -> Callable[[F], F]:
    """Declare an option that is validated and then exported, for Django and for child processes."""
    return option(name, expose_value=False, callback=lambda _, __, value: export(name, value), **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several decorators into one."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def http_url(text: str, example: str = "http://yunikorn-service.yunikorn:9080") -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"give a scheme, host and port, such as {example}")
    return text


def prometheus_url(text: str) -> str:
    parts = urlsplit(text)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("give no user, password or query; a token goes in --prometheus-token-file")
    return http_url(text, "http://prometheus-operated.monitoring:9090")


def namespace_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not the name of a namespace")
    return text


PORT = click.IntRange(1, 65535)

data_dir = setting(
    "--data-dir",
    type=click.Path(file_okay=False, resolve_path=True),
    help="Holds the SQLite database, the embedded broker and keys.  [default: ~/.local/share/ykconsole]",
)
cluster = together(
    # The file is checked only when it is used, so that --demo starts even if the variable is wrong.
    setting("--kubeconfig", metavar="FILE", help="Connect to this cluster. ~/.kube/config is never assumed."),
    setting("--in-cluster", is_flag=True, help="Connect with the pod's service account."),
    setting("--relaxed-x509", is_flag=True, help="Accept an API server certificate without key identifiers."),
    setting("--namespace", type=namespace_name, metavar="NAME", help="Ours.  [default: ykconsole]"),
    setting("--yunikorn-namespace", type=namespace_name, metavar="NAME", help="[default: yunikorn]"),
)
message = option("-m", "--message", default="", help="Why, for the history.")
discard_draft = option("--discard-draft", is_flag=True, help="Give up your own unpublished edits.")
change = option("--change", type=click.IntRange(1), metavar="ID", help="As --draft, for this open change.")
override_reason = option(
    "--override-reason", default="", metavar="TEXT", help="For an admin: why to publish without approval."
)
allow_disruption = option(
    "--allow-disruption", is_flag=True, help="Go ahead even if running pods are killed."
)
output = option("-o", "--output", type=click.Choice(["text", "json"]), default="text")

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
files = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)


def read_files(names: Iterable[str]) -> list[tuple[str, bytes]]:
    """Return the name and content of each file. `-` is standard input."""
    names = list(names)
    if names.count("-") > 1:
        raise click.UsageError("standard input (-) can be read only once")
    return [(display_name(name), _read(name)) for name in names]


def display_name(file: str) -> str:
    return "standard input" if file == "-" else click.format_filename(file)


def _read(name: str) -> bytes:
    with click.open_file(name, "rb") as file:
        content: bytes = file.read(MAX_BYTES_READ)
        return content


def warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)


def printable(text: str) -> str:
    """Return the text with its control characters escaped. Users choose names, and a terminal obeys those."""
    return _CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], text)


def echo_json(content: bytes) -> None:
    import msgspec

    click.echo(msgspec.json.format(content))
