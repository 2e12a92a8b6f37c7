"""Takes a lane's messages from the broker."""

import logging
import socket

from celery.app.trace import setup_worker_optimizations
from django.conf import settings

from ykconsole.worker.app import app
from ykconsole.worker.periodic import PeriodicTask, stopping
from ykconsole.worker.tasks import PING

RESTART_SECONDS = 5


def consume(lane: str) -> None:
    """Run a Celery worker until we stop.

    Celery reconnects by itself, but ends on other errors, such as a refused command or a damaged message. It
    is then started again, and the lane's timers keep running meanwhile.
    """
    # Celery reports each task that it receives and finishes, several times a second.
    logging.getLogger("celery").setLevel(logging.WARNING)
    if lane == "observation" and not settings.REDIS_URL:  # nobody waits for its triggers
        app.conf.broker_transport_options["polling_interval"] = 0.5
    setup_worker_optimizations(app)
    queues = [task.name for task in PeriodicTask.declared.values() if task.lane == lane]
    while not stopping.is_set():
        app.WorkController(
            hostname=f"{lane}@{socket.gethostname()}",
            # The broker check is about delivery, so no other lane may answer it.
            queues=[*queues, PING] if lane == "delivery" else queues,
            pool_cls="solo",  # a message only wakes its task's thread
            # Celery's event loop is known to stop consuming after Redis restarts.
            use_eventloop=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        stopping.wait(RESTART_SECONDS)
