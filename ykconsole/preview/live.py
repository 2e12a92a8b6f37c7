"""A policy set against the cluster as it is: the mirror, and what the webhook replicas say of themselves."""

import functools
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec
from django.conf import settings
from msgspec import Struct

from ykconsole.delivery import status
from ykconsole.engine.document import Policy
from ykconsole.engine.explain import Explanation, explain
from ykconsole.engine.impact.quotas import Quota, refusals_of_new_pod
from ykconsole.engine.manifests import Manifest
from ykconsole.engine.objects import Spec, Step
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.scope import Rules
from ykconsole.engine.site import Site
from ykconsole.policy import draft
from ykconsole.policy.models import Revision
from ykconsole.workloads import mirror
from ykconsole.workloads.models import ResourceQuota, Source


class StaleSource(Struct, rename="camel"):
    """A part of the mirror that is no longer being kept up to date. `fresh_at` is null if it never was."""

    name: str
    fresh_at: datetime | None
    error: str


class Freshness(Struct):
    """Without `connected` there is no mirror, and so nothing to replay."""

    connected: bool
    stale: list[StaleSource]


def freshness() -> Freshness:
    sources = mirror.sources()
    if settings.ENVIRONMENT.has_cluster:
        sources.setdefault(Source.PODS, Source(name=Source.PODS))
    stale = [StaleSource(s.name, s.fresh_at, s.error) for s in sources.values() if s.stale]
    return Freshness(Source.PODS in sources, stale)


def live_site() -> Site:
    """The replicas outrank this process's own environment, since it is they that admit pods."""
    site: Site = settings.ENVIRONMENT.site
    replicas = [replica for replica in status.current().replicas if replica.ready]
    if not replicas:
        return site
    newest = max(replicas, key=lambda replica: (not replica.stale, replica.started_at))
    return msgspec.structs.replace(
        site,
        blacklist=newest.blacklist,
        routing_yields_to=newest.routing_yields_to,
        overrides_yield_to=newest.overrides_yield_to,
    )


def usable_draft() -> Policy:
    row = draft.stored_draft("policy", "findings")
    if errors := [finding for finding in row.findings if finding.is_error]:
        raise Invalid(
            [Problem("", f"The draft has an error to correct first: {error}") for error in errors[:5]]
        )
    return row.policy


def published_rules(site: Site) -> Rules:
    return _published_rules(draft.published_digest(), site)


@functools.lru_cache(maxsize=1)
def _published_rules(digest: str, site: Site) -> Rules:
    revision = Revision.objects.filter(digest=digest).first()
    return Rules(revision.policy if revision else Policy(), 0, site)


def draft_rules(site: Site) -> Rules:
    return Rules(usable_draft(), 0, site)


def quotas(namespaces: Collection[str] | None = None) -> list[Quota]:
    rows = ResourceQuota.objects.order_by("key")
    if namespaces is not None:
        rows = rows.filter(namespace__in=namespaces)
    return [Quota(*row) for row in rows.values_list(*Quota.__struct_fields__)]


def explain_live(
    manifests: Sequence[Manifest], user: str, groups: Sequence[str], namespace: str = "", draft: bool = False
) -> Explanation:
    newest = Revision.objects.first()
    number = newest.number if newest else 0
    policy = usable_draft() if draft else newest.policy if newest else Policy()
    explanation = explain(
        manifests,
        policy,
        number + draft,
        live_site(),
        user,
        groups,
        lambda name: mirror.namespaces([name]).get(name),
        mirror.no_preemption(),
        namespace,
    )
    refusals = []
    if explanation.allowed:
        spec = msgspec.convert(explanation.pod["spec"], Spec)
        with suppress(ValueError):  # an absurd quantity
            limits = quotas([explanation.namespace])
            refusals = [text for quota in limits for text in refusals_of_new_pod(quota, spec)]
    explanation.steps += [Step("quota", refusal) for refusal in refusals]
    explanation.warnings = [*explanation.warnings, *refusals, *stale_warnings(freshness())]
    return explanation


def stale_warnings(mirrored: Freshness) -> list[str]:
    if not mirrored.stale:
        return []
    moments = [source.fresh_at for source in mirrored.stale if source.fresh_at]
    since = f"since {min(moments):%Y-%m-%d %H:%M:%S %Z}" if moments else "and has never been read"
    return [f"The cluster's data ({', '.join(source.name for source in mirrored.stale)}) is stale {since}"]
