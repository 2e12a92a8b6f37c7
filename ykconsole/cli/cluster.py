"""Commands that show delivery status, adopt a cluster, and unregister the webhook."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from ykconsole.cli import options
from ykconsole.cli.connection import (
    connect,
    refuse_server,
    refused_server_options,
    target_options,
    uses_server,
)
from ykconsole.cli.startup import required_cluster

if TYPE_CHECKING:
    from ykconsole.clients.console_replies import Status


@click.command()
@options.output
@target_options
def status(output: str) -> None:
    """Show how far the newest revision has got, the health of replicas and worker, and what is set aside."""
    from ykconsole.clients.console_replies import Status

    console = connect()
    body = console.fetch("GET", "status")
    found = console.decode(body, Status)
    if output == "json":
        options.echo_json(body)
    else:
        rows = list(_status_rows(found))
        width = max(len(label) for label, _ in rows)
        for label, text in rows:
            click.echo(options.printable(f"{label:<{width}}  {text}").replace("\n", r"\n"))


def _status_rows(status: "Status") -> Iterator[tuple[str, str]]:
    def stale(is_stale: bool, since: datetime | None) -> str:
        return f" (stale since {since:%Y-%m-%d %H:%M:%S %Z})" if is_stale and since else ""

    summary = f"{status.revision}, {status.state}{' (stale)' if status.stale else ''}"
    yield "Revision", summary if status.revision else "none published"
    for target in status.targets:
        state = "nothing to deliver" if target.state == "none" else target.state
        location = f": {target.location}" if target.location else ""
        yield target.name.title(), f"{state}{stale(target.stale, target.checked_at)}{location}"
        if target.cause:
            yield "", target.cause
    yield from (("Ignored", notice) for notice in status.notices)
    for replica in status.replicas:
        state = f"{'ready' if replica.ready else 'not ready'}, revision {replica.revision or 'none'}"
        yield "Replica", f"{replica.name}: {state}{stale(replica.stale, replica.seen_at)}"
        errors = (
            replica.policy_error,
            replica.certificate_error,
            replica.registration_error,
            replica.reach_error,
        )
        yield from (("", error) for error in errors if error not in status.cause)
        if labels := ", ".join(replica.left_out):
            yield "", f"The platform keeps these namespaces from the webhook, so no policy applies: {labels}"
    yield (
        "Worker",
        "healthy" if status.worker.healthy else "unhealthy" if status.worker.tasks else "never seen",
    )
    for task in status.worker.tasks:
        if task.error or task.overdue:
            yield "", f"{task.name}: {task.error or 'overdue'}{stale(task.overdue, task.ended_at)}"
    if set_aside := status.set_aside:
        count = sum(set_aside.counts.values())
        items = f"{count:,} item{'' if count == 1 else 's'}"
        yield "Incomplete", f"{'At least ' if set_aside.more else ''}{items} set aside"
        yield from (("", f"{item.kind} {item.name}: {item.cause}") for item in set_aside.oldest)
    for stand_down in status.standing_down:
        yield "Standing down", f"{stand_down.job}, while {stand_down.registration} exists. To take over:"
        yield "", stand_down.command


@click.command()
@options.cluster
@options.discard_draft
@target_options
def adopt(discard_draft: bool) -> None:
    """Take the cluster's queues, admission settings and OpenShift's overrides into the draft."""
    from ykconsole.clients.console_replies import Adoption

    if not uses_server():
        required_cluster()
    adoption = connect().call("POST", "adopt", Adoption, json={"discardDraft": discard_draft})
    for problem in adoption.problems:
        label = "To mend first" if problem.severity == "error" else "Warning"
        click.echo(options.printable(f"{label}: {problem}"), err=True)
    click.echo(f"The draft now has {', '.join(adoption.adopted)}.")
    click.echo(
        "Review it under Open changes in the console, or run: ykconsole export --draft | ykconsole apply -"
    )


@click.command()
@options.cluster
@refused_server_options
def unregister() -> None:
    """Remove our webhook registrations. A replica that still runs will put them back."""
    from webhook.registration import configurations

    refuse_server(even_variable=False)
    removed = configurations.unregister(required_cluster())
    click.echo(f"Removed {', '.join(removed)}." if removed else "Nothing was registered.")


COMMANDS = [status, adopt, unregister]
