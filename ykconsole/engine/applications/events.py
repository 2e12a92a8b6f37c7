"""Read the scheduler's event feed, and make names from the scheduler safe to store."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ykconsole.engine.applications.core import CoreApplication, CoreEvent, StateChange
from ykconsole.engine.applications.lifecycle import FINAL_STATES

MAX_NAME_LENGTH = 253
_ELLIPSIS = "…"

REQUEST_EVENT, _APPLICATION_EVENT, _QUEUE_EVENT = 1, 2, 4
_QUEUE_HAS_APPLICATION = 405  # an event detail
_STATE_BY_EVENT_DETAIL = {
    202: "Rejected",
    203: "New",
    204: "Accepted",
    205: "Starting",
    206: "Running",
    207: "Completing",
    208: "Completed",
    209: "Failing",
    210: "Failed",
    211: "Resuming",
}


def storable_name(name: str) -> str:
    """Return an id, user or queue name that the database can store, shortened with a hash if necessary.

    Tenants can put any text of any length in these names through annotations.
    """
    if len(name) <= MAX_NAME_LENGTH and "\0" not in name:
        return name
    start = name.replace("\0", "")[: MAX_NAME_LENGTH - 17]
    return f"{start}{_ELLIPSIS}{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def is_url_safe_id(app_id: str) -> bool:
    """Return whether this id can be used in a URL path, to ask the scheduler for that one application."""
    return "/" not in app_id and _ELLIPSIS not in app_id and app_id not in (".", "..")


class FeedChanges(NamedTuple):
    # The ids that changed, each with its runs that ended. The core looks up only active applications by id.
    endings: dict[str, list[CoreApplication]]
    # For those that hold nothing, what the core would answer for the id. This spares a call for each.
    idle: dict[str, CoreApplication | None]


def read_events(events: Iterable[CoreEvent]) -> FeedChanges:
    changed: dict[str, list[CoreApplication]] = defaultdict(list)
    logs: dict[str, list[StateChange]] = defaultdict(list)
    for event in events:
        if event.type == REQUEST_EVENT:
            changed.setdefault(storable_name(event.reference_id), [])
        elif event.type == _APPLICATION_EVENT:
            endings = changed[app_id := storable_name(event.object_id)]
            if state := _STATE_BY_EVENT_DETAIL.get(event.detail):
                logs[app_id].append(StateChange(time=event.time, state=state))
            if state in FINAL_STATES:
                log = logs.pop(app_id)
                endings.append(
                    CoreApplication(
                        id=app_id,
                        state=state,
                        submission_time=log[0].time,
                        state_log=tuple(log),
                        rejected_message=event.message if state == "Rejected" else "",
                    )
                )
    changed.pop("", None)
    idle: dict[str, CoreApplication | None] = {
        app_id: None for app_id, endings in changed.items() if endings and app_id not in logs
    }
    for app_id, (first, *later) in logs.items():
        if first.state == "Completing" and not later:
            idle[app_id] = CoreApplication(id=app_id, state=first.state, state_log=(first,))
    return FeedChanges(dict(changed), idle)


def read_placements(events: Iterable[CoreEvent]) -> dict[str, str]:
    """Return the queue of each application that entered or left one."""
    return {
        storable_name(event.reference_id): storable_name(event.object_id)
        for event in events
        if event.type == _QUEUE_EVENT and event.detail == _QUEUE_HAS_APPLICATION
    }
