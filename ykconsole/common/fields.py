"""Model fields for the engine's typed values, and for tables with millions of rows."""

import re
import uuid
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from django.db import models

T = TypeVar("T")

_START, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_is_uuid = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch

if TYPE_CHECKING:
    _Field = models.Field[T, T]
else:
    from typing import Generic

    class _Field(models.Field, Generic[T]):
        pass


class ValueField(_Field[T]):
    """Stores a msgspec value as JSON text. `jsonb` would reorder keys and reformat numbers."""

    def __init__(self, value_type: Any = Any, **options: Any) -> None:
        self.decoder = msgspec.json.Decoder(value_type)
        super().__init__(**options)

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str, *_: object) -> Any:
        return self.decoder.decode(value)

    def get_prep_value(self, value: object) -> str:
        return msgspec.json.encode(value, order="deterministic").decode()


class UidField(_Field[str]):
    """A Kubernetes UID. PostgreSQL stores it in 16 bytes instead of 37, in the row and in the index."""

    def db_type(self, connection: Any) -> str:
        return "uuid" if connection.vendor == "postgresql" else "text"

    def from_db_value(self, value: object, *_: object) -> str:
        return str(value)

    def get_prep_value(self, value: Any) -> str:
        """The API server only gives out UUIDs. Any other text, such as a search, stands for its hash."""
        return value if _is_uuid(value) else str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(value)))


class NameField(models.TextField):
    """Text that every database sorts as Python does. One index then serves sorting and prefix searches."""

    def db_parameters(self, connection: Any) -> Any:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}


class CompactTimeField(_Field[T]):
    """A time, stored as microseconds since 1970. SQLite's own form is three times as large."""

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def from_db_value(self, value: int | None, *_: object) -> datetime | None:
        return None if value is None else _START + value * _MICROSECOND

    def get_prep_value(self, value: Any) -> int | None:
        return None if value is None else (value - _START) // _MICROSECOND


class Epoch(models.Func):
    """A time as seconds since 1970."""

    output_field = models.FloatField()

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **extra: Any) -> Any:
        if isinstance(self.source_expressions[0].output_field, CompactTimeField):
            template = "(CAST(%(expressions)s AS double precision) / 1000000)"
        elif connection.vendor == "sqlite":
            template = "round((julianday(%(expressions)s) - 2440587.5) * 86400, 3)"
        else:
            template = "date_part('epoch', %(expressions)s)"
        return super().as_sql(compiler, connection, template=template, **extra)
