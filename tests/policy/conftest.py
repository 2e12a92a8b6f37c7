from pathlib import Path

import msgspec
import pytest

from tests.support.drafts import draft_of, rows, set_draft
from ykconsole.accounts.roles import Actor
from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.files import apply_files
from ykconsole.policy.draft import open_draft
from ykconsole.policy.rows import save_row
from ykconsole.policy.views.limits import limit_id, limits_of

VIEWER, EDITOR, ADMIN = (Actor(role, role) for role in ("viewer", "editor", "admin"))
EXAMPLES = Path(__file__).parents[2] / "examples"


def policy_file(**spec):
    return {"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": spec}


def policy_with(**spec):
    return msgspec.convert(spec, Policy)


def tree(*queues, **partition):
    """A policy with these queues below an explicit root."""
    root = {"name": "root", "queues": list(queues)}
    return policy_with(scheduler={"partitions": [{"name": "default", "queues": [root], **partition}]})


def save(kind, data, row=None, actor=EDITOR, **options):
    """Add a row to the actor's draft, or change `row`."""
    return save_row(open_draft(actor), kind, row and row.pk, data, **options)


def limit_url(row, index=0):
    return f"/queues/{row.pk}/limits/{limit_id(limits_of(row)[index])}/"


def queue(path):
    return next(row for row in rows("queue") if row.path == path)


@pytest.fixture
def sample(db):
    """The example policy and queues, in the editor's draft."""
    files = [(name, (EXAMPLES / name).read_bytes()) for name in ("policy.yaml", "queues.yaml")]
    policy = apply_files(Policy(), files).policy
    set_draft(policy, "editor")
    return draft_of("editor").policy


@pytest.fixture
def client(client_as):
    return client_as("editor")


def opened(client, url):
    return values_of(client.get(url))


def values_of(page):
    """What a browser would submit from this page untouched."""
    values = {field.name: field.value() for field in page.context["form"]}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def submit(client, url, **typed):
    return client.post(url, opened(client, url) | typed)


def errors(response):
    assert response.status_code == 200
    return response.context["form"].errors


def edit_urls():
    return [
        "/settings/",
        *(f"/overrides/{row.pk}/" for row in rows("override")),
        *(f"/patterns/{row.pk}/" for row in rows("pattern")),
        *(f"/rules/{row.pk}/" for row in rows("rule")),
        *(f"/queues/partitions/{row.pk}/" for row in rows("partition")),
        *(f"/queues/{row.pk}/" for row in rows("queue")),
    ]
