"""The columns of changes and revisions."""

from collections.abc import Callable
from typing import Any

from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator

from ykconsole.common import html
from ykconsole.common.tables import Column
from ykconsole.policy.models import Change


def review_url(change: int) -> str:
    return f"{reverse('changes:review')}?change={change}"


def change_columns(viewer: str, is_waiting: Callable[[Change], bool]) -> list[Column]:
    def title(row: Change) -> str:
        mark = html.badge("You work on this", "primary") if row.is_current and row.author == viewer else ""
        note = row.summary if row.title else ""
        link = html.link(review_url(row.pk), row.heading)
        return format_html('{} {}<div class="small text-body-secondary">{}</div>', link, mark, note)

    def state(row: Change) -> str:
        return f"Approved by {row.approver}" if row.approver else "Awaits approval" if is_waiting(row) else ""

    return [
        Column("Number", "pk", sort="id", numeric=True),
        Column("Title", "heading", title),
        Column("Author", "author", sort="author"),
        Column("Edited", "edited_at", sort="edited_at"),
        Column(
            "Approval",
            state,
            lambda row: state(row) and html.badge(state(row), "success" if row.approver else "warning"),
        ),
    ]


def revision_columns(can_roll_back: bool) -> list[Column]:
    """Return the columns of the revision list. Each row is a revision with a `delivery_state` attribute."""

    def link(row: Any) -> str:
        url = reverse("changes:revision", args=[row.number])
        return format_html('<a class="text-nowrap" href="{}">Revision {}</a>', url, row.number)

    def delivery(row: Any) -> str:
        return render_to_string("delivery/state.html", {"of": row.delivery_state})

    def message(row: Any) -> str:
        is_unsaid = row.rollback_to and row.message != f"Roll back to revision {row.rollback_to}"
        origin = html.badge(f"Back to revision {row.rollback_to}") if is_unsaid else ""
        return format_html("{} {}", Truncator(row.message).chars(160), origin)

    def approver(row: Any) -> str:
        return html.badge("Overridden", "warning") if row.override_reason else row.approver

    def rollback(row: Any) -> str:
        if not row.delivery_state.superseded:
            return html.badge("Current", "primary")
        url = reverse("changes:rollback", args=[row.number])
        return html.button(url, "Roll back", f"to {row}") if can_roll_back else ""

    return [
        Column("Revision", "number", link, sort="number"),
        Column("Message", "message", message),
        Column("Author", "author", sort="author"),
        Column("Approver", "approver", approver),
        Column("Published", "created_at"),
        Column("Delivery", "delivery_state.state", delivery),
        Column("", None, rollback),
    ]
