"""Filters for users, tokens and the audit log. The API's filters add the search parameter `q`."""

from datetime import UTC, date, datetime, time

from django.db.models import QuerySet
from django.forms import DateInput
from django_filters import rest_framework as filters

from ykconsole.accounts.models import AuditEntry
from ykconsole.accounts.roles import Role
from ykconsole.common.search import search_filter

# Every column that a list shows as text, for its page and for the API.
USER_SEARCH_FIELDS = ("username", "role")
TOKEN_SEARCH_FIELDS = ("name", "prefix", "role", "user__username")
AUDIT_SEARCH_FIELDS = ("actor", "action", "target", "detail", "address", "token_id")


class UserFilterSet(filters.FilterSet):  # type: ignore[misc]
    role = filters.ChoiceFilter(label="Role", choices=Role.choices)


class TokenFilterSet(UserFilterSet):
    user = filters.CharFilter("user__username", label="User")


class AuditEntryFilterSet(filters.FilterSet):  # type: ignore[misc]
    actor = filters.CharFilter(label="Who", lookup_expr="icontains")
    action = filters.CharFilter(label="Action starts with", lookup_expr="startswith")
    since = filters.DateFilter("at", label="Since", method="on_or_after", widget=DateInput({"type": "date"}))

    def on_or_after(self, entries: QuerySet[AuditEntry], name: str, day: date) -> QuerySet[AuditEntry]:
        return entries.filter(at__gte=datetime.combine(day, time(), UTC))


class UserApiFilterSet(UserFilterSet):
    q = search_filter(*USER_SEARCH_FIELDS)


class TokenApiFilterSet(TokenFilterSet):
    q = search_filter(*TOKEN_SEARCH_FIELDS)


class AuditEntryApiFilterSet(AuditEntryFilterSet):
    actor = filters.CharFilter(help_text="The whole name.")
    q = search_filter(*AUDIT_SEARCH_FIELDS)
