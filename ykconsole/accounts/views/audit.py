from typing import Any

from ykconsole.accounts.filtersets import AUDIT_SEARCH_FIELDS, AuditEntryFilterSet
from ykconsole.accounts.models import AuditEntry
from ykconsole.accounts.roles import Role
from ykconsole.accounts.tables import AUDIT_COLUMNS
from ykconsole.common.views import TableView


class AuditEntryListView(TableView):
    read_role = write_role = Role.ADMIN
    title = "Audit log"
    intro = "Every change and sign-in, newest first."
    empty_text = "Changes and sign-ins will be listed here."
    search_fields = AUDIT_SEARCH_FIELDS
    filterset_class = AuditEntryFilterSet
    columns = AUDIT_COLUMNS

    def get_rows(self) -> Any:
        # Tuples are used because creating model instances would take a third of the time of a CSV export.
        return AuditEntry.objects.values_list(named=True)
