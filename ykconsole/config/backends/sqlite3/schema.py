from typing import Any

from django.db.backends.sqlite3 import schema


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def _remake_table(self, model: Any, *args: Any, **kwargs: Any) -> None:
        """Keep the table's last id. Its copy would give out again the ids of rows that were deleted."""
        table = model._meta.db_table
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table])
            last = cursor.fetchone()
        super()._remake_table(model, *args, **kwargs)  # type: ignore[misc]
        if last:
            self.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            self.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, *last])
