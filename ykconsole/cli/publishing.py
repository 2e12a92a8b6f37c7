"""Commands that read or change the policy. The worker delivers the result."""

import time
from typing import TYPE_CHECKING

import click

from ykconsole.cli import markdown, options
from ykconsole.cli.connection import connect, target_options
from ykconsole.cli.options import option

if TYPE_CHECKING:
    from ykconsole.clients.console import ConsoleClient
    from ykconsole.clients.console_replies import Comparison, Published

DIFFERENCES_STATUS, VERDICT_STATUS = 3, 4
FAILING_VERDICTS = {"harmful": ("harmful",), "unknown": ("harmful", "unknown")}
MAX_DEFAULT_MESSAGE_LENGTH = 500
MIN_STATUS_SECONDS = 2  # so that the last check of --wait can be answered
REVISION = click.IntRange(1, 2**31 - 1)

wait_options = options.together(
    option("--wait", is_flag=True, help="Return once the revision is loaded; fail with the cause if not."),
    option("--timeout", type=click.FloatRange(0), default=60, metavar="SECONDS", help="For --wait."),
)
fail_on_option = option(
    "--fail-on",
    type=click.Choice(list(FAILING_VERDICTS)),
    help=f"Exit with {VERDICT_STATUS} on this verdict or a worse one.",
)


class VerdictFailed(click.ClickException):
    exit_code = VERDICT_STATUS


@click.command()
@options.files
@option("--draft", is_flag=True, help="Edit your own open change, and publish nothing.")
@options.change
@options.message
@options.discard_draft
@options.allow_disruption
@options.override_reason
@fail_on_option
@wait_options
@target_options
def apply(
    files: tuple[str, ...],
    draft: bool,
    change: int | None,
    message: str,
    discard_draft: bool,
    allow_disruption: bool,
    override_reason: str,
    fail_on: str | None,
    wait: bool,
    timeout: float,
) -> None:
    """Publish a Policy, OpenShift's overrides, a queues.yaml, or YuniKorn's ConfigMaps or Helm values."""
    from ykconsole.clients.console_replies import Comparison, Draft, Published

    if draft := draft or bool(change):
        _refuse_for_draft(
            wait=wait, fail_on=fail_on, allow_disruption=allow_disruption, override_reason=override_reason
        )
    sources, console = options.read_files(files), connect()
    if draft:
        edits = {"edits": "discard" if discard_draft else "keep", "change": change}
        saved = console.call("PUT", "draft", Draft, query=edits, files=sources)
        options.warn(saved.problems)
        if saved.clashes:
            options.warn(["it clashes with a newer revision. Resolve that on the change's page"])
        where = f"Saved in the draft, change {saved.change}" if saved.change else "No changes"
        click.echo(f"{where}. Nothing is published.")
        if message and saved.change:
            console.fetch("PATCH", f"changes/{saved.change}", json={"title": message})
        return
    judged_against = ""
    if fail_on:
        comparison = console.call("POST", "policy/diff", Comparison, files=sources)
        _check_verdict(comparison, fail_on, f" Nothing is published.\n{comparison.impact}")
        judged_against = comparison.base_digest
    query = {
        "message": message or f"Apply {', '.join(name for name, _ in sources)}"[:MAX_DEFAULT_MESSAGE_LENGTH],
        "discard_draft": discard_draft,
        "allow_disruption": allow_disruption,
        "override_reason": override_reason,
    }
    published = console.call("PUT", "policy", Published, query=query, files=sources, if_match=judged_against)
    _report_outcome(console, published, wait, timeout)


def _refuse_for_draft(**given: object) -> None:
    if given.get("wait"):
        raise click.UsageError("--draft publishes nothing, so there is nothing to --wait for")
    for name, value in given.items():
        if value:
            raise click.UsageError(f"--{name.replace('_', '-')} has no effect with --draft")


def _check_verdict(comparison: "Comparison", fail_on: str | None, detail: str = "") -> None:
    if fail_on and comparison.verdict in FAILING_VERDICTS[fail_on]:
        raise VerdictFailed(options.printable(f"the verdict is {comparison.verdict}.{detail}"))


@click.command()
@click.argument("number", metavar="N", type=REVISION)
@option("--draft", is_flag=True, help="Propose it as a new change, and publish nothing.")
@options.message
@options.discard_draft
@options.allow_disruption
@options.override_reason
@wait_options
@target_options
def rollback(
    number: int,
    draft: bool,
    message: str,
    discard_draft: bool,
    allow_disruption: bool,
    override_reason: str,
    wait: bool,
    timeout: float,
) -> None:
    """Publish revision N again, as a new revision."""
    from ykconsole.clients.console_replies import Change, Published

    if draft:
        _refuse_for_draft(
            wait=wait,
            discard_draft=discard_draft,
            allow_disruption=allow_disruption,
            override_reason=override_reason,
        )
        opened = connect().call("POST", "changes", Change, json={"rollbackTo": number, "title": message})
        click.echo(f"Proposed as change {opened.id}. Nothing is published.")
        return
    order = {
        "rollbackTo": number,
        "message": message,
        "discardDraft": discard_draft,
        "allowDisruption": allow_disruption,
        "overrideReason": override_reason,
    }
    console = connect()
    _report_outcome(console, console.call("POST", "revisions", Published, json=order), wait, timeout)


def _report_outcome(console: "ConsoleClient", published: "Published", wait: bool, timeout: float) -> None:
    options.warn(published.warnings)
    revision = f"revision {published.number}"
    click.echo(f"Published {revision}." if published.created else f"Unchanged: this is {revision}.")
    if wait:
        _wait_until_loaded(console, published.number, timeout)
        click.echo(f"Loaded {revision}.")


def _wait_until_loaded(console: "ConsoleClient", number: int, timeout: float) -> None:
    from ykconsole.clients.console import ConsoleUnavailable

    started, last_cause = time.monotonic(), ""
    while True:
        try:
            cause = _why_not_loaded(console, number, started + timeout)
        except ConsoleUnavailable as error:  # delivery goes on while a console restarts
            cause = f"Its state is not known: {error}"
        if cause is None:
            return
        cause, waited = options.printable(cause), time.monotonic() - started
        if waited >= timeout:
            raise click.ClickException(f"revision {number} is not loaded after {timeout:g} s. {cause}")
        if waited > 2 and cause != last_cause:
            click.echo(last_cause := cause, err=True)
        time.sleep(0.05 if waited < 2 else 0.25)


def _why_not_loaded(console: "ConsoleClient", number: int, deadline: float) -> str | None:
    """Return what the revision waits for, or None if it is loaded. Raise if waiting will not help."""
    from ykconsole.clients.console_replies import Page, RevisionState, Status

    timeout = max(deadline - time.monotonic(), MIN_STATUS_SECONDS)
    status = console.call("GET", "status", Status, timeout=timeout)
    if status.revision != number:
        recent = console.call("GET", "status/revisions", Page[RevisionState], timeout=timeout).results
        if RevisionState(number, "loaded") in recent:
            return None
        raise click.ClickException(f"revision {status.revision} replaced revision {number} before it loaded")
    if status.state == "loaded" and not status.stale:
        return None
    if status.stuck:
        raise click.ClickException(options.printable(f"revision {number} is not loaded. {status.cause}"))
    return status.cause


@click.command()
@options.files
@option("--exit-code", is_flag=True, help=f"Exit with {DIFFERENCES_STATUS} if there are differences.")
@fail_on_option
@option("-o", "--output", type=click.Choice(["text", "markdown", "json"]), default="text")
@target_options
def diff(files: tuple[str, ...], exit_code: bool, fail_on: str | None, output: str) -> None:
    """Show what `apply` would change, and its impact on the cluster's pods."""
    from ykconsole.clients.console_replies import Comparison

    sources, console = options.read_files(files), connect()
    body = console.fetch("POST", "policy/diff", files=sources)
    comparison = console.decode(body, Comparison)
    options.warn(comparison.warnings)
    if output == "json":
        options.echo_json(body)
    elif output == "markdown":
        click.echo(markdown.format_comparison(comparison).encode())
    elif comparison.changed:
        click.echo(options.printable(f"{comparison.unified}\n{comparison.impact}"))
    else:
        click.echo("No changes.", err=True)
    _check_verdict(comparison, fail_on)
    if exit_code and comparison.changed:
        raise click.exceptions.Exit(DIFFERENCES_STATUS)


@click.command()
@option("--draft", is_flag=True, help="Print the policy as your own open change would make it.")
@options.change
@option("--revision", type=REVISION, metavar="N", help="Print an earlier revision.")
@target_options
def export(draft: bool, change: int | None, revision: int | None) -> None:
    """Print the published policy as YAML."""
    if (draft or change) and revision:
        raise click.UsageError(f"give {'--draft' if draft else '--change'} or --revision, not both")
    query = {"published": not (draft or change), "change": change, "revision": revision}
    click.echo(connect().fetch("GET", "export", query, accept="application/yaml"), nl=False)


COMMANDS = [apply, diff, export, rollback]
