"""Search and filters for the workload pages and API."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from ykconsole.accounts.roles import Actor, actor_of
from ykconsole.common.search import filter_by_text
from ykconsole.engine.applications.admission_audit import ESCAPE_TEXTS
from ykconsole.engine.applications.lifecycle import ApplicationState
from ykconsole.engine.applications.outcomes import EVICTED, Outcome
from ykconsole.engine.applications.preemptions import PreemptionCause
from ykconsole.engine.applications.reasons import CAUSE_LABELS
from ykconsole.workloads.bypasses import JOINED
from ykconsole.workloads.models import (
    BYPASSED,
    OOM_KILLED,
    OVERRIDDEN,
    UNSUCCESSFUL,
    WAITING,
    Application,
    Pod,
    Preemption,
    SchedulerQueue,
)
from ykconsole.workloads.pod_list import PodList

Rows = QuerySet[Any]

MAX_PODS_SEARCHED = 500
# No index finds a part of an id, so only this many of the newest runs are searched for one.
MAX_RUNS_SCANNED = 100_000
MAX_KEYS = 5000
PREEMPTION_SEARCH_FIELDS = ("name", "namespace", "app_id", "taker_app_id", "taker_name")
_OUTCOME_LABELS = {outcome: outcome.capitalize() for outcome in Outcome}

APPLICATION_PRESETS = {
    "active": ("Not finished", Q(finished_at=None)),
    "waiting": ("Waiting", WAITING),
    "out-of-sync": ("Out of sync", Q(out_of_sync=True)),
    "spanning": ("Spans namespaces", Q(spans_namespaces=True)),
    "finished": ("Finished", Q(finished_at__isnull=False)),
}
POD_PRESETS = {
    "live": ("Live", Q(live=True)),
    "escaped": ("Got past the policy", ~Q(escape="")),
    "joined": ("In another namespace's application", JOINED),
    "bypassed": ("Bypassed their queue's check", BYPASSED),
    "overridden": ("Live and overridden", OVERRIDDEN),
    "oom-killed": ("Ran out of memory", OOM_KILLED),
    "evicted": ("Evicted", UNSUCCESSFUL & Q(outcome=Outcome.FAILED, end_reason=EVICTED)),
    "ended": ("Ended or deleted", Q(live=False)),
}
QUEUE_PRESETS = {"above-max": ("Above their maximum", Q(above_max=True))}


def _pod_name_matches(words: str) -> Q:
    """Return a condition that matches the start of a pod's name, with or without `namespace/`."""
    namespace, _, name = words.lower().rpartition("/")
    return Q(name__startswith=name, namespace=namespace) if namespace else Q(name__startswith=name)


def _in_namespace(name: str) -> Q:
    return Q(namespace=name) | Q(spans_namespaces=True, namespaces__contains=f'"{name}"')


def in_queue_subtree(field: str, queue: str) -> Q:
    """Return a condition that matches rows whose `field` is this queue or a queue below it."""
    return Q(**{field: queue}) | Q(**{f"{field}__startswith": f"{queue}."})


def _pods_in_queue(rows: Rows, _: str, path: str) -> Rows:
    inside = in_queue_subtree("queue", path.lower())
    if rows.model is not Pod:
        return rows.filter(inside)
    # In the mirror, a pod has a queue of its own only once it has a node.
    unfinished = Application.objects.filter(inside, finished_at=None)
    return rows.filter(inside | Q(queue="", app_id__in=unfinished.values("app_id")))


def search_applications(rows: Rows, words: str, actor: Actor) -> Rows:
    pods = PodList.of_all(actor).filter(_pod_name_matches(words))
    app_ids = {
        app_id
        for part in (pods.mirrored, pods.deleted)
        for app_id in part.values_list("app_id", flat=True)[:MAX_PODS_SEARCHED]
    }
    conditions = (
        Q(pk__gt=_oldest_scanned_run(), app_id__icontains=words),
        Q(finished_at=None, app_id__icontains=words),
        Q(app_id__in={words, *app_ids}),
        _in_namespace(words.lower()),
    )
    # Each of these can use an index, but the database reads the whole table for all of them together.
    keys = [list(rows.filter(each).order_by().values_list("pk", flat=True)[:MAX_KEYS]) for each in conditions]
    if all(len(found) < MAX_KEYS for found in keys):
        return rows.filter(pk__in={key for found in keys for key in found})
    return rows.filter(Q(*conditions, _connector=Q.OR))


def _oldest_scanned_run() -> int:
    keys = Application.objects.order_by("-pk").values_list("pk", flat=True)
    return next(iter(keys[MAX_RUNS_SCANNED : MAX_RUNS_SCANNED + 1]), 0)


def search_pods(rows: Any, words: str) -> Any:
    """Filter pods by name, namespace, application id or UID.

    The table is large, so each of these conditions must be able to use an index.
    """
    return rows.filter(_pod_name_matches(words) | Q(namespace=words.lower()) | Q(app_id=words) | Q(uid=words))


def search_waiting_pods(rows: Rows, words: str) -> Rows:
    return rows.filter(
        Q(name__icontains=words) | Q(app_id__icontains=words) | Q(namespace=words) | _pod_name_matches(words)
    )


def search_preemptions(rows: Rows, words: str, actor: Actor) -> Rows:
    """A team cannot search by the taker, because that would let it guess another team's names."""
    fields = [name for name in PREEMPTION_SEARCH_FIELDS if not (actor.is_scoped and name.startswith("taker"))]
    return filter_by_text(rows, fields, words)


def _search_filter(function: Any, help_text: str) -> Any:
    return django_filters.CharFilter(method=lambda rows, _, words: function(rows, words), help_text=help_text)


def _choice_filter(labels: dict[Any, str], label: str, **options: Any) -> Any:
    choices = [(str(value), text) for value, text in labels.items()]
    return django_filters.ChoiceFilter(choices=choices, label=label, empty_label="All", **options)


def _preset_filter(presets: dict[str, tuple[str, Q]]) -> Any:
    """Return the "Show" filter, which applies one of the named conditions."""
    labels = {name: label for name, (label, _) in presets.items()}
    return _choice_filter(labels, "Show", method=lambda rows, _, name: rows.filter(presets[name][1]))


class ApplicationFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    show = _preset_filter(APPLICATION_PRESETS)
    state = _choice_filter({state: state.value for state in ApplicationState}, "State")
    outcome = _choice_filter(_OUTCOME_LABELS, "Outcome")
    reason = _choice_filter(CAUSE_LABELS, "Reason")
    queue = django_filters.CharFilter(
        label="Queue",
        method=lambda rows, _, path: rows.filter(in_queue_subtree("queue", path.lower())),
        help_text="This queue and those below it.",
    )
    namespace = django_filters.CharFilter(
        label="Namespace", method=lambda rows, _, name: rows.filter(_in_namespace(name))
    )

    class Meta:
        model = Application
        fields: list[str] = []


class ApplicationApiFilterSet(ApplicationFilterSet):
    q = django_filters.CharFilter(
        method="search", help_text="Part of an application id, the start of a pod's name, or a namespace."
    )
    applicationId = django_filters.CharFilter("app_id")
    user = django_filters.CharFilter()

    def search(self, rows: Rows, _: str, words: str) -> Rows:
        return search_applications(rows, words, actor_of(self.request))


class PodFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    show = _preset_filter(POD_PRESETS)
    outcome = _choice_filter(_OUTCOME_LABELS, "Outcome")
    escape = _choice_filter({escape: label for escape, (label, _) in ESCAPE_TEXTS.items()}, "Got past by")
    namespace = django_filters.CharFilter(label="Namespace")
    queue = django_filters.CharFilter(
        label="Queue", method=_pods_in_queue, help_text="This queue and those below it."
    )
    override = django_filters.CharFilter(label="Override")

    class Meta:
        model = Pod
        fields: list[str] = []

    def filter_queryset(self, queryset: PodList) -> PodList:
        return queryset.apply(super().filter_queryset)


class PodApiFilterSet(PodFilterSet):
    q = _search_filter(
        search_pods, "The start of a pod's name, a namespace, an application id or a pod's UID."
    )
    applicationId = django_filters.CharFilter("app_id")


class PendingPodApiFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    q = _search_filter(search_waiting_pods, "Part of a pod's name or an application id, or a namespace.")

    class Meta:
        model = Pod
        fields: list[str] = []


class PreemptionFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    cause = _choice_filter(
        {PreemptionCause.DEMAND: "Another pod's demand", PreemptionCause.QUOTA: "A lowered maximum"}, "Cause"
    )
    queue = django_filters.CharFilter(
        label="Queue",
        method=lambda rows, _, path: rows.filter(in_queue_subtree("queue", path.lower())),
        help_text="The victim's queue, or one above it.",
    )
    namespace = django_filters.CharFilter(label="Namespace", help_text="The victim's.")
    revision = django_filters.NumberFilter(
        label="Revision", min_value=1, max_value=2**31 - 1, decimal_places=0
    )

    class Meta:
        model = Preemption
        fields: list[str] = []


class PreemptionApiFilterSet(PreemptionFilterSet):
    q = django_filters.CharFilter(
        method="search", help_text="Part of a pod's name, a namespace or an application id."
    )
    applicationId = django_filters.CharFilter("app_id", help_text="The victim's.")

    def search(self, rows: Rows, _: str, words: str) -> Rows:
        return search_preemptions(rows, words, actor_of(self.request))


class QueueUsageFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    show = _preset_filter(QUEUE_PRESETS)

    class Meta:
        model = SchedulerQueue
        fields: list[str] = []


class QueueUsageApiFilterSet(QueueUsageFilterSet):
    queue = django_filters.CharFilter(
        method=lambda rows, _, path: rows.filter(in_queue_subtree("path", path.lower())),
        help_text="This queue and those below it.",
    )
