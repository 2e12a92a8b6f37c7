"""Writes many rows with one SQL statement. The ORM would spend more time on each row than the database."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from django.db import connection, models

T = TypeVar("T")

# Small enough that a publish never waits long for SQLite's one write lock.
BATCH = 500

ADD, KEEP_LARGER = "{old} + {new}", "CASE WHEN {new} > {old} THEN {new} ELSE {old} END"

_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def batched(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    source = iter(items)
    while batch := list(itertools.islice(source, size)):
        yield batch


def upsert(
    model: type[models.Model], rows: Sequence[Any], key: Sequence[str], merge: Mapping[str, str] = {}
) -> None:
    """Insert or replace, by the unique columns `key`.

    A row is a dict or a struct with every column, under its name in the database. `merge` has the SQL for
    any column whose `{new}` value must be combined with the `{old}` one.
    """
    if not rows:
        return
    quote = connection.ops.quote_name
    fields = [field for field in model._meta.fields if not field.auto_created]
    names = [str(field.column) for field in fields]
    table, columns = quote(model._meta.db_table), ", ".join(map(quote, names))
    if connection.vendor == "postgresql":
        source = f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s)"
    else:
        source = f"SELECT {', '.join(map(_from_sqlite_json, fields))} FROM json_each(%s) WHERE true"
    updates = ", ".join(
        f"{quote(name)} = "
        + merge.get(name, "{new}").format(old=f"{table}.{quote(name)}", new=f"excluded.{quote(name)}")
        for name in names
        if name not in key
    )
    document = msgspec.json.encode(rows).decode()
    if "\\u0000" in document:  # legal in an annotation, but not in PostgreSQL
        document = _NUL.sub(r"\1\\ufffd", document)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({columns}) {source} "
            f"ON CONFLICT ({', '.join(map(quote, key))}) DO UPDATE SET {updates}",
            [document],
        )


def _from_sqlite_json(field: "models.Field[Any, Any]") -> str:
    value = f"json_extract(value, '$.{field.column}')"
    # On SQLite, Django compares times as text in this format. All of our times are in UTC.
    return f"replace(rtrim({value}, 'Z'), 'T', ' ')" if isinstance(field, models.DateTimeField) else value
