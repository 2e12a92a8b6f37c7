"""Two teams. Every name of the other team, and of the platform, contains SECRET."""

from datetime import timedelta

from django.db import models
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from tests.support.console import ADMIN, policy
from ykconsole.accounts.models import User
from ykconsole.accounts.tokens import create_token
from ykconsole.changes import publishing
from ykconsole.engine.applications.mismatches import Mismatch, MismatchKind
from ykconsole.engine.applications.reasons import Cause, Reason
from ykconsole.engine.policy.delegation import find_queue
from ykconsole.policy.published import outline_of, published_revision
from ykconsole.workloads.models import (
    Application,
    Namespace,
    Node,
    Pod,
    Preemption,
    SchedulerQueue,
    SetAsideItem,
    Source,
)

SECRET = "zzsecret"


def team(name):
    people = {
        role: {"users": [f"{name}-{role[:-1]}"], "groups": [f"{name}-{role}"]}
        for role in ("members", "leads")
    }
    return {"name": name, "queue": f"root.dept.{name}", "namespaces": [f"^{name}-"], **people}


def spec():
    names = SECRET, "ml"
    quota = {"guaranteed": {"vcore": "4"}, "max": {"vcore": "8"}}
    queues = [
        {
            "name": name,
            "submitacl": f" team-{name}",
            "resources": quota,
            "queues": [{"name": "default"}, {"name": "spare"}],
        }
        for name in names
    ]
    limit = {"users": [f"{SECRET}-user"], "maxresources": {"vcore": "1"}}
    dept = {"name": "dept", "adminacl": f"{SECRET}-boss", "limits": [limit], "queues": queues}
    rules = [
        {"name": "fixed", "value": f"root.dept.{name}.default", "filter": {"groups": [f"team-{name}"]}}
        for name in names
    ]
    half = {"cpuRequestToLimitPercent": 50}
    return {
        "routing": {"enabled": True},
        "identity": {"operators": [f"^system:serviceaccount:{SECRET}:operator$"]},
        "teams": [team(name) for name in names],
        "namespacePatterns": [{"pattern": f"^(ml|{SECRET})-", "list": "process"}],
        "overrides": [
            {"name": "ml-half", "priority": 10, "namespaceSelector": {"pattern": "^ml-a$"}, **half},
            {
                "name": f"{SECRET}-half",
                "priority": 20,
                "namespaceSelector": {"pattern": f"^{SECRET}-"},
                **half,
            },
            {
                "name": f"{SECRET}-all",
                "priority": 50,
                "namespaceSelector": {"matchLabels": {"a": "b"}},
                **half,
            },
        ],
        "scheduler": {
            "partitions": [
                {"name": "default", "placementrules": rules, "queues": [{"name": "root", "queues": [dept]}]}
            ]
        },
    }


def publish(**changes):
    publishing.apply(policy(**spec() | changes), ADMIN, f"For {SECRET}")


def queue_id(path):
    return find_queue(outline_of(published_revision()), path)[1]


def row(model, **values):
    """Create a row, with an empty value for each column that needs one."""
    blanks = {
        models.DateTimeField: timezone.now() - timedelta(hours=1),
        models.BooleanField: False,
        models.IntegerField: 0,
    }
    for field in model._meta.fields:
        if (
            field.name in values
            or field.null
            or field.has_default()
            or field.has_db_default()
            or field.auto_created
        ):
            continue
        is_map = field.name in (
            "used",
            "pending",
            "suspicions",
            "labels",
            "annotations",
            "guaranteed",
            "max",
            "resources",
        )
        is_list = field.name in ("timeline", "groups", "reasons", "mismatches")
        plain = next((blank for kind, blank in blanks.items() if isinstance(field, kind)), "")
        values[field.name] = {} if is_map else () if is_list else plain
    return model._default_manager.create(**values)


def pod(namespace, name, app_id, queue, **values):
    started = timezone.now() - timedelta(minutes=30)
    values = {"node": "node-1", "started_at": started, "user": f"{namespace}-user", "cpu": 2000} | values
    spec = '{"containers":[{"name":"main","resources":{"requests":{"cpu":"2"}}}]}'
    fixed = {"spec": spec, "live": True, "scheduler_name": "yunikorn", "phase": "Running"}
    return row(Pod, uid=name, namespace=namespace, name=name, app_id=app_id, queue=queue, **fixed | values)


def application(app_id, namespaces, queue, **values):
    values = {
        "user": f"{namespaces[0]}-user",
        "state": "Running",
        "core_state": "Running",
        "latest": True,
    } | values
    spans = len(namespaces) > 1
    return row(
        Application,
        app_id=app_id,
        namespace=namespaces[0],
        namespaces=namespaces,
        spans_namespaces=spans,
        queue=queue,
        **values,
    )


def fill_mirror():
    """Each way in which the teams meet: a full node, a shared application, and preemption both ways."""
    now, ours, theirs, other = (
        timezone.now(),
        "root.dept.ml.default",
        f"root.dept.{SECRET}.default",
        f"{SECRET}-a",
    )
    for name in ("pods", "namespaces", "nodes", "scheduler", "priorityclasses"):
        Source.objects.create(name=name, fresh_at=now)
    Source.objects.create(name=Source.QUEUES, error=f"Cannot read {theirs}")
    row(SetAsideItem, kind="pod", key=SECRET, name=SECRET, cause=SECRET)
    row(Node, key="node-1", name="node-1", allocatable={"vcore": 9000, "memory": 2**34, "pods": 100})
    for name in ("ml-a", other):
        row(Namespace, key=name, name=name)
    for path in ("root", "root.dept", "root.dept.ml", ours, f"root.dept.{SECRET}", theirs):
        leaf = path.endswith("default")
        row(
            SchedulerQueue,
            path=path,
            leaf=leaf,
            managed=True,
            status="Active",
            used={"vcore": 4000},
            guaranteed={"vcore": 4000},
            max={"vcore": 8000},
        )
    full = Reason(Cause.CLUSTER_FULL, "The cluster is full.", "root", pods=("ml-waiting",))
    held = full.reworded("", f" Held by {SECRET}-app.", " 4 CPU is held by 1 application.")
    limited = Reason(Cause.USER_LIMIT, f"User {other}-user is at its limit.", theirs, pods=("ml-joiner",))
    leak = Mismatch(MismatchKind.LEAKED, f"Leaked: {other}/{SECRET}-joiner.", "")
    waiting = {"node": "", "started_at": None, "phase": "Pending"}
    application("ml-app", ("ml-a",), ours, reasons=(held,), reason=held.cause, waiting_since=now)
    application(f"{SECRET}-app", (other,), theirs, reasons=(held,), reason=held.cause, waiting_since=now)
    application(
        "ours-shared", ("ml-a", other), ours, mismatches=(leak,), outcome_detail=f"{SECRET}-joiner failed"
    )
    application("theirs-shared", (other, "ml-a"), theirs, reasons=(limited,))
    pod("ml-a", "ml-running", "ml-app", ours, override="ml-half", freed_cpu=1000)
    pod("ml-a", "ml-waiting", "ml-app", "", **waiting)
    pod("ml-a", "ml-joiner", "theirs-shared", "", **waiting)
    pod("ml-a", "ml-guest", "theirs-shared", theirs, app_user=f"{other}-user")
    pod(other, f"{SECRET}-running", f"{SECRET}-app", theirs, override=f"{SECRET}-half", oom_killed_at=now)
    pod(other, f"{SECRET}-waiting", f"{SECRET}-app", "", **waiting)
    pod(other, f"{SECRET}-joiner", "ours-shared", ours)
    sides = ("ml-a", "ml-running", "ml-app", ours), (other, f"{SECRET}-running", f"{SECRET}-app", theirs)
    for victim, taker in sides, sides[::-1]:
        columns = ("namespace", "name", "app_id", "queue")
        names = dict(zip(columns, victim, strict=True)) | {
            f"taker_{c}": v for c, v in zip(columns, taker, strict=True)
        }
        row(
            Preemption,
            uid=victim[1],
            taker_uid=taker[1],
            at=now,
            cause="demand",
            resources={"vcore": 2000},
            **names,
        )


def signed_in(name):
    client = Client()
    client.force_login(User.objects.get_or_create(username=name)[0])
    return client


def token_client(role, team="ml"):
    client = APIClient()
    client.credentials(HTTP_AUTHORIZATION=f"Bearer {create_token('ci', role, team=team)[1]}")
    return client
