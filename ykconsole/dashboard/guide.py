"""The first steps of a new install."""

from typing import NamedTuple

from django.conf import settings
from django.urls import reverse

from ykconsole.accounts.roles import Actor
from ykconsole.engine.policy.document import Policy
from ykconsole.policy.draft import open_draft
from ykconsole.policy.published import published_revision

# The guide ends when routing is on. An install that only uses overrides never turns it on, so the guide also
# ends after this revision.
LAST_GUIDED_REVISION = 5


class GuideStep(NamedTuple):
    title: str
    text: str
    url: str
    state: str  # published, drafted or empty


def _completed_steps(policy: Policy) -> tuple[bool, ...]:
    """Return, for each step in order, whether the policy has completed it."""
    return policy != Policy(), bool(policy.scheduler), bool(policy.overrides), policy.routing.enabled


def first_steps(actor: Actor) -> list[GuideStep]:
    """Return the steps of the getting-started guide, or nothing if the guide has ended."""
    newest = published_revision()
    if newest.number > LAST_GUIDED_REVISION or newest.policy.routing.enabled:
        return []
    can_adopt = settings.ENVIRONMENT.has_cluster and actor.is_admin
    stages = (
        (
            "Adopt what you have",
            "Take the cluster's queues, admission settings and overrides into the draft."
            if can_adopt
            else "Import a queues.yaml, YuniKorn's ConfigMaps or Helm values, or OpenShift's overrides.",
            "delivery:adopt-cluster" if can_adopt else "policy:import",
        ),
        ("Shape the queues", "Give each team its share, and add rules that place its pods.", "policy:queues"),
        (
            "Add overrides",
            "Start in audit mode: it shows what would be freed and changes nothing.",
            "policy:overrides",
        ),
        (
            "Turn on routing",
            "Hand new pods to YuniKorn. Do this last, once the scheduler runs.",
            "policy:settings",
        ),
    )
    progress = zip(_completed_steps(newest.policy), _completed_steps(open_draft(actor).policy), strict=True)
    return [
        GuideStep(title, text, reverse(route), "published" if published else "drafted" if drafted else "")
        for (title, text, route), (published, drafted) in zip(stages, progress, strict=True)
    ]
