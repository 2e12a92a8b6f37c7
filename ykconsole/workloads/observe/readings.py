"""Reads applications from the scheduler, in such a way that a bad one fails alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache

from ykconsole.clients.yunikorn import SchedulerClient, SlowReply, UnusableReply
from ykconsole.engine.applications.core import CoreApplication
from ykconsole.engine.applications.events import is_url_safe_id, storable_name

# Above this, it is cheaper to read the full list.
MAX_SINGLE_READS = 5000

Lookup = Callable[[str], CoreApplication | None]


def list_active(scheduler: SchedulerClient) -> dict[str, CoreApplication]:
    return {storable_name(app.id): app for app in scheduler.applications("active")}


def list_endings(scheduler: SchedulerClient) -> dict[str, list[CoreApplication]]:
    endings = defaultdict(list)
    for app in (*scheduler.applications("completed"), *scheduler.applications("rejected")):
        endings[storable_name(app.id)].append(app)
    return dict(endings)


def lookup_for(
    scheduler: SchedulerClient, app_ids: Collection[str], known: Mapping[str, CoreApplication | None] = {}
) -> Lookup:
    """Return the cheapest way to read these active applications. Each is read at most once."""
    unknown = [app_id for app_id in app_ids if app_id not in known]
    if len(unknown) > MAX_SINGLE_READS or not all(map(is_url_safe_id, unknown)):
        return list_active(scheduler).get
    return cache(lambda app_id: known[app_id] if app_id in known else _read_one(scheduler, app_id))


def _read_one(scheduler: SchedulerClient, app_id: str) -> CoreApplication | None:
    try:
        return scheduler.application(app_id)
    except UnusableReply as error:
        return CoreApplication.failed(app_id, error.cause)
    except SlowReply as error:
        # The queues need the partition's lock too. If they are slow as well, this raises an outage.
        scheduler.queues()
        return CoreApplication.failed(app_id, error.cause)
