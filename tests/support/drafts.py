"""Reading and setting the draft of a member of the cast, by name."""

from ykconsole.accounts.roles import Actor, Role
from ykconsole.policy.draft import open_draft, replace_draft
from ykconsole.policy.rows import rows_of


def draft_of(name):
    """With the admin role, so that a test can put anything into anybody's draft."""
    return open_draft(Actor(name, Role.ADMIN))


def set_draft(policy, *names, allow_errors=False):
    for name in names:
        replace_draft(draft_of(name), policy, allow_errors)


def rows(kind, name="editor"):
    return rows_of(draft_of(name), kind)
