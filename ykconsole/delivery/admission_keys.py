"""Reports edits of the `admissionController.*` keys in YuniKorn's ConfigMaps, which only adopting reads.

An old value that merely differs from the policy is not reported, because the policy is meant to move on.
"""

import logging
from collections.abc import Mapping

from django.db import transaction

from ykconsole.accounts import audit
from ykconsole.delivery.models import WORKER, AdmissionKeys, storable
from ykconsole.delivery.targets import ObservedState, TargetStore
from ykconsole.engine.policy import upstream
from ykconsole.engine.policy.document import Policy, canonical_policy
from ykconsole.policy.models import Revision

log = logging.getLogger(__name__)

MAX_KEYS_NAMED = 5


def keys_in(settings: Mapping[str, str]) -> dict[str, str]:
    return {key: storable(value) for key, value in settings.items() if key.startswith(upstream.PREFIX)}


def start_watching(keys: dict[str, str]) -> AdmissionKeys:
    """Take these values as the unedited ones, unless some are stored already."""
    return AdmissionKeys.objects.get_or_create(pk=1, defaults={"seen": keys, "accepted": keys})[0]


def check(store: TargetStore, observed: ObservedState, newest: Revision) -> str:
    """Audit each new edit. Return a notice about the edits that the policy does not have, or ""."""
    row = start_watching(keys := keys_in(observed.settings))
    if keys != row.seen:
        keys = keys_in(store.read().settings)  # another worker may have seen newer ones
    edited = [key for key, value in keys.items() if row.accepted.get(key) != value]
    ignored = sorted(key for key in edited if not _has_setting(newest.policy, key, keys[key]))
    accepted = {key: row.accepted.get(key) if key in ignored else value for key, value in keys.items()}
    if (keys, accepted) != (row.seen, row.accepted):
        _store(keys, accepted)
    if not ignored:
        return ""
    more = f" and {len(ignored) - MAX_KEYS_NAMED:,} more" if len(ignored) > MAX_KEYS_NAMED else ""
    return (
        f"An edit in YuniKorn's ConfigMaps has no effect on ykconsole: {', '.join(ignored[:MAX_KEYS_NAMED])}"
        f"{more}. To use it, make the same edit in the console and publish, then remove the key. "
        "Otherwise undo the edit."
    )


def _has_setting(policy: Policy, key: str, value: str) -> bool:
    if any(problem.severity == "error" for problem in upstream.check_admission_setting(key, value, key)):
        return False
    return canonical_policy(upstream.with_admission_settings(policy, {key: value})) == policy


@transaction.atomic
def _store(keys: dict[str, str], accepted: dict[str, str | None]) -> None:
    # Locked, so that only one of two workers audits an edit.
    row = AdmissionKeys.objects.select_for_update().get()
    edits = [
        f"{key}: {row.seen.get(key, 'nothing')} → {keys.get(key, 'nothing')}"
        for key in sorted(keys.keys() | row.seen.keys())
        if keys.get(key) != row.seen.get(key)
    ]
    if edits:
        log.warning("ykconsole does not read this edit of YuniKorn's ConfigMaps: %.500s", "; ".join(edits))
        audit.record(WORKER, "setting.ignore", "YuniKorn's ConfigMaps", "\n".join(edits))
    row.seen, row.accepted = keys, accepted
    row.save()
