"""Model fields for the engine's typed values, and for tables with millions of rows."""

import re
import uuid
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from django.db import models

T = TypeVar("T")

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


class Epoch(models.Func):
    """A time as seconds since 1970."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = models.FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "round((julianday(%(expressions)s) - 2440587.5) * 86400, 3)"
        return self.as_sql(compiler, connection, template=template, **extra)
