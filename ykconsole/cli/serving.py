"""The long-running processes that use the console's settings."""

import logging
import logging.config
import os
import signal
import sys
import threading

import click
from django.db import OperationalError
from django.utils.module_loading import autodiscover_modules

from ykconsole.cli.startup import checked_environment, close_database, load_django, open_database
from ykconsole.cluster.kube import connect
from ykconsole.cluster.logs import LOGGING

log = logging.getLogger(__name__)

# Half of a process's database pool.
CONSOLE_THREADS = 8
OBSERVATION_NICENESS = 5


def prepare() -> None:
    """Wrong settings stop a role. A database that is down or being upgraded does not: it will be back."""
    logging.config.dictConfig(LOGGING)
    connect(checked_environment())
    try:
        open_database()
    except (OperationalError, click.ClickException) as error:
        log.warning("Starting without a usable database: %s", error)
    close_database()


def serve_console(address: str, port: int, processes: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces

    Granian(
        "ykconsole.wsgi:application",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=processes,
        blocking_threads=CONSOLE_THREADS,
        respawn_failed_workers=True,
        workers_kill_timeout=10,
        log_dictconfig=LOGGING | {"loggers": {"_granian": {"level": "WARNING"}}},
    ).serve()


def _declare_tasks() -> None:
    autodiscover_modules("tasks")
    # Celery reports each task that it receives and finishes, several times a second.
    logging.getLogger("celery").setLevel(logging.WARNING)


def _beat(lane: str | None = None) -> threading.Thread:
    from ykconsole.celery import Scheduler, app

    thread = threading.Thread(target=Scheduler(app, lane).run, name="beat", daemon=True)
    thread.start()
    return thread


def serve_beat() -> None:
    logging.config.dictConfig(LOGGING)
    load_django()
    _declare_tasks()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _beat().join()
    raise click.ClickException("the clock stopped")


def serve_lane(lane: str, beat: bool) -> None:
    from celery import signals

    from ykconsole.celery import Periodic, app, stopping

    _declare_tasks()
    queues = [task.name for task in Periodic.declared.values() if task.lane == lane]
    if lane == "observation":
        os.nice(OBSERVATION_NICENESS)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # a receiver keeps Celery off our handlers
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    if beat:
        _beat(lane)
    worker = app.Worker(
        hostname=f"{lane}@%h",
        queues=queues,
        pool_cls="threads",
        # One thread for each task, and one to take the messages that arrive while all of them run.
        concurrency=len(queues) + 1,
        # The event loop is what stops consuming after Redis restarts; the plain loop reconnects.
        use_eventloop=False,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)
