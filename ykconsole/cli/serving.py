"""The long-running processes that use the console's settings."""

import logging
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import click
from django.db import OperationalError, connection
from django.utils.module_loading import autodiscover_modules

from ykconsole.cli.body_deadline import with_body_deadline
from ykconsole.cli.startup import checked_environment, close_database, load_django, open_database
from ykconsole.clients.kubernetes import connect
from ykconsole.config.logs import LOGGING

log = logging.getLogger(__name__)

OBSERVATION_NICENESS = 5
FINISH_SECONDS = 10


def prepare() -> None:
    """Check the settings and load Django, before a component starts.

    Wrong settings stop the component. A database that is down or being upgraded does not, because that is
    temporary.
    """
    connect(checked_environment())
    try:
        open_database(as_component=True)
    except (OperationalError, click.ClickException) as error:
        log.warning("Starting without a usable database: %s", error)
    connection.close()


def serve_console(address: str, port: int, processes: int) -> None:
    from granian import Granian
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels

    from ykconsole.common.concurrency import THREADS

    close_database()
    log.info("Starting the console on %s port %d", address, port)
    Granian(
        "ykconsole.config.wsgi:application",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=processes,
        blocking_threads=THREADS,
        respawn_failed_workers=True,
        workers_kill_timeout=10,
        log_dictconfig=LOGGING | {"loggers": {"_granian": {}}},
        # Hide Granian's advice to use fewer threads. Ours mostly wait for the database.
        log_level=LogLevels.error,
    ).serve(target_loader=_load_in_console_process)


def _load_in_console_process(target: str) -> Callable[..., Any]:
    """Import the application in one of Granian's child processes, and tie that process to its parent.

    Otherwise it would outlive a killed parent, and keep the port from the next start.
    """
    parent = multiprocessing.parent_process()

    def exit_with_parent() -> None:
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    return with_body_deadline(pkgutil.resolve_name(target))


def serve_beat() -> None:
    load_django(as_component=True)
    from ykconsole.worker.app import app
    from ykconsole.worker.periodic import BeatScheduler

    _prepare_tasks()
    _run_until_signalled({"beat": BeatScheduler(app).run})


def serve_lane(lane: str, beat: bool) -> None:
    from ykconsole.worker.consumer import consume
    from ykconsole.worker.periodic import PeriodicTask

    _prepare_tasks()
    if lane == "observation":
        os.nice(max(0, OBSERVATION_NICENESS - os.nice(0)))  # a restart must not lower the priority again
    loops: dict[str, Callable[[], None]] = {
        f"task {task.name}": partial(task.serve, expects_beat=not beat)
        for task in PeriodicTask.declared.values()
        if task.lane == lane
    }
    log.info("Starting the %s worker", lane)
    _run_until_signalled(loops | {"consumer": partial(consume, lane)})


def _prepare_tasks() -> None:
    from ykconsole.worker.app import refuse_redis_cluster

    refuse_redis_cluster()
    autodiscover_modules("tasks")
    import_module("ykconsole.worker.tasks")  # not in a Django app, so it is not discovered


def _run_until_signalled(loops: dict[str, Callable[[], None]]) -> NoReturn:
    """Run each loop in a thread until a signal arrives or a loop ends, then exit.

    Running tasks get time to finish. Messages only trigger periodic tasks, so none needs to be requeued.
    """
    from ykconsole.worker.periodic import PeriodicTask, stopping

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    threads = [threading.Thread(target=loop, name=name, daemon=True) for name, loop in loops.items()]
    for thread in threads:
        thread.start()
    while not signals and all(thread.is_alive() for thread in threads):
        if hung := next((task for task in PeriodicTask.declared.values() if task.is_hung), None):
            # Restart in place. A thread cannot be stopped, and under `up` an exit would also stop the
            # webhook.
            log.error("%s has passed its deadline, so the %s worker starts again", hung.name, hung.lane)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
        time.sleep(0.1)
    if not signals:
        log.error("The %s has stopped", next(thread.name for thread in threads if not thread.is_alive()))
    stopping.set()
    deadline = time.monotonic() + FINISH_SECONDS
    while any(task.is_running for task in PeriodicTask.declared.values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    # A normal exit would run Celery's clean-up, which may wait for a broker that hangs.
    os._exit(0 if signals else 1)
