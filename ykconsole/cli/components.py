"""The long-running commands: `up`, and one command for each component."""

import os
import time
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ykconsole.cli import options
from ykconsole.cli.connection import refuse_server, refused_server_options
from ykconsole.cli.options import PORT, option, setting
from ykconsole.cli.startup import checked_environment, close_database, open_database

LANES = ("delivery", "observation")
# Options that would connect the demo to a real cluster, database or broker.
NOT_FOR_DEMO = (
    *("kubeconfig", "in_cluster", "scheduler_url", "webhook_url", "webhook_service", "webhook_tls_dir"),
    *("database_url", "database_url_file", "redis_url", "redis_url_file", "prometheus_url"),
)
STILL_REGISTERED = (
    "The webhook stays registered, so the cluster refuses what it must check. "
    "Run `ykconsole up` again, or `ykconsole unregister`."
)

# Every component accepts all of these, so that the same options can be passed to each.
component_options = options.together(
    setting("--port", type=PORT, default=8000, help="The console's."),
    setting("--webhook-port", type=PORT, default=9089, help="The webhook's (TLS)."),
    setting("--bind", default="127.0.0.1", metavar="ADDRESS", help="Where to listen."),
    options.cluster,
    setting("--scheduler-url", type=options.http_url, metavar="URL", help="YuniKorn's REST API."),
    setting("--prometheus-url", type=options.prometheus_url, metavar="URL", help="Where real use is read."),
    setting(
        "--prometheus-token-file", metavar="FILE", help="Its bearer token, or YKCONSOLE_PROMETHEUS_TOKEN."
    ),
    setting("--prometheus-ca-file", metavar="FILE", help="The CA of its certificate."),
    setting("--webhook-url", metavar="URL", help="Register the webhook at this https://host:port."),
    setting("--webhook-service", metavar="NAME", help="Register the webhook behind this Service."),
    setting("--webhook-failure-policy", type=click.Choice(["Ignore", "Fail"]), default="Ignore"),
    setting("--webhook-exclude-namespaces", metavar="A,B", help="Namespaces that never fail closed."),
    setting("--webhook-owner", metavar="NAME", help="A ClusterRole that takes the registrations with it."),
    setting("--webhook-tls-dir", metavar="FOLDER", help="Has tls.crt, tls.key and ca.crt, replacing our CA."),
    setting(
        "--webhook-drain-seconds",
        type=click.FloatRange(0, 600),
        metavar="SECONDS",
        help="How long the cluster may take to notice a replica leave.  [default: 5; for up, 0.5]",
    ),
    setting("--replica-name", metavar="NAME", help="The webhook's.  [default: host name and port]"),
    setting("--console-processes", type=click.IntRange(1, 64), default=1),
    options.data_dir,
    refused_server_options,
)


def _option_value(name: str, default: str = "") -> Any:
    """Return the value of an option that was exported to the environment."""
    return os.environ.get(options.variable_of(name)) or default


def _webhook_address() -> str:
    """Return the URL or Service under which the webhook registers, or "" if it does not."""
    return str(_option_value("webhook-url") or _option_value("webhook-service"))


def _lane_commands() -> dict[str, list[str]]:
    return {f"{lane} worker": ["worker", "--lane", lane] for lane in LANES}


@click.command()
@component_options
@option("--demo", is_flag=True, help="Labelled sample data in a folder of its own, and no cluster.")
def up(demo: bool) -> None:
    """Run the console, the webhook and the worker together."""
    from ykconsole.cli.supervisor import free_address, is_listening, supervise

    refuse_server(even_variable=not demo)
    if demo:
        _enter_demo()
    environment = checked_environment()
    port, webhook_port = int(_option_value("port")), int(_option_value("webhook-port"))
    if port == webhook_port:
        raise click.UsageError("--port and --webhook-port must differ")
    address = free_address(_option_value("bind"), port, "--port")
    free_address(address, webhook_port, "--webhook-port")
    _check_cluster()
    _prepare_database(demo)

    options.export("webhook-drain-seconds", _option_value("webhook-drain-seconds", "0.5"))
    options.export("beat", True)
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    host = f"[{reachable}]" if ":" in reachable else reachable
    supervise(
        {"console": ["console"], "webhook": ["webhook", "--unregister-on-exit"], **_lane_commands()},
        ready=lambda: is_listening(reachable, port) and is_listening(reachable, webhook_port),
        announce=lambda: click.echo(
            f"Console  http://{host}:{port}\nWebhook  https://{host}:{webhook_port}\n"
            f"Cluster  {_describe_cluster()}\nData     {environment.data_dir}\nPress Ctrl-C to stop."
        ),
        advice=STILL_REGISTERED if _webhook_address() else "",
    )


def _enter_demo() -> None:
    """Remove the options that connect to real services, and switch to the demo's data folder."""
    context = click.get_current_context()
    for name in NOT_FOR_DEMO:
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--demo has no cluster, so it cannot take --{name.replace('_', '-')}")
        options.export(name, None)
    options.export("data-dir", checked_environment().data_dir / "demo")
    options.export("demo", True)


def _check_cluster() -> None:
    from ykconsole.clients.kubernetes import connect

    connect(checked_environment())
    _require_cluster_to_register()


def _require_cluster_to_register() -> None:
    if _webhook_address() and not checked_environment().has_cluster:
        raise click.UsageError("registering the webhook needs --kubeconfig or --in-cluster")


def _describe_cluster() -> str:
    if not checked_environment().has_cluster:
        return "none: revisions go to a file in the data folder"
    registered = _webhook_address()
    advice = (
        f"registering {registered}" if registered else "the webhook is not registered without --webhook-url"
    )
    return f"{_option_value('kubeconfig', 'this one')}; {advice}"


def _prepare_database(demo: bool) -> None:
    open_database(upgrade=True)
    from ykconsole.accounts.users import create_first_admin

    if password := create_first_admin():
        click.echo(f"Sign in as admin with the password {password}")
        click.echo("It is shown only now; `ykconsole reset-password` makes a new one.")
    if demo:
        from ykconsole.demo.seeding import seed

        seed(with_timetable=True)
    close_database()


@click.command()
@component_options
def console() -> None:
    """Serve the pages and the REST API."""
    from ykconsole.cli.serving import prepare, serve_console
    from ykconsole.cli.supervisor import free_address, stop_with_parent
    from ykconsole.config.env_vars import require_shared_secret_key

    refuse_server()
    if not stop_with_parent():  # under `up` it is the only console
        require_shared_secret_key()
    address = free_address(_option_value("bind"), int(_option_value("port")), "--port")
    prepare()
    serve_console(address, int(_option_value("port")), int(_option_value("console-processes")))


@click.command()
@component_options
@option("--unregister-on-exit", is_flag=True, help="For a sole replica: remove the registrations on exit.")
def webhook(unregister_on_exit: bool) -> None:
    """Serve the admission webhook. It needs no database, broker or worker."""
    from webhook.main import serve
    from webhook.options import WebhookOptions
    from ykconsole.cli.supervisor import stop_was_requested, stop_with_parent

    refuse_server(even_variable=False)
    stop_with_parent()
    _require_cluster_to_register()
    excluded = (name.strip() for name in _option_value("webhook-exclude-namespaces").split(","))
    webhook_options = WebhookOptions(
        bind=_option_value("bind"),
        port=int(_option_value("webhook-port")),
        url=_option_value("webhook-url"),
        service=_option_value("webhook-service"),
        failure_policy=_option_value("webhook-failure-policy"),
        exclude_namespaces=tuple(filter(None, excluded)),
        owner=_option_value("webhook-owner"),
        tls_dir=Path(folder) if (folder := _option_value("webhook-tls-dir")) else None,
        drain_seconds=float(_option_value("webhook-drain-seconds", str(WebhookOptions().drain_seconds))),
        replica_name=_option_value("replica-name"),
    )
    # After a crash the registration must stay, so that forged identities are still refused.
    serve(checked_environment(), webhook_options, lambda: unregister_on_exit and stop_was_requested())


@click.command()
@component_options
@option("--beat/--no-beat", default=True, help="With --no-beat, our timers run only while beat is late.")
@option("--lane", type=click.Choice(LANES), help="Run only this half of the worker.")
def worker(beat: bool, lane: str | None) -> None:
    """Deliver revisions and follow the cluster."""
    from ykconsole.cli.supervisor import stop_with_parent, supervise

    refuse_server()
    if lane is None:
        _check_cluster()
        options.export("beat", str(beat))
        supervise(_lane_commands())
        return
    from ykconsole.cli.serving import prepare, serve_lane

    stop_with_parent()
    prepare()
    serve_lane(lane, beat)


@click.command()
@component_options
def beat() -> None:
    """Send the periodic ticks, for workers that run with --no-beat."""
    from ykconsole.cli.serving import serve_beat

    refuse_server()
    serve_beat()


@click.command("worker-health")
@options.data_dir
@option("--max-age", type=click.IntRange(1), default=120, metavar="SECONDS")
def worker_health(max_age: int) -> None:
    """Fail unless each lane of this host's worker has finished a task lately. For a liveness probe."""
    from ykconsole.worker.heartbeat import last_heartbeat

    data_dir = checked_environment().data_dir
    for lane in LANES:
        if time.time() - last_heartbeat(data_dir, lane) > max_age:
            raise click.ClickException(f"the {lane} worker has finished no task in the last {max_age} s")
    click.echo("ok")


COMMANDS = [up, console, webhook, worker, beat, worker_health]
