"""Reading and writing request and response bodies."""

from collections.abc import Mapping
from typing import IO, Annotated, Any

import msgspec
import yaml
from django.utils.functional import Promise
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from ykconsole.clients.console import FILES_MEDIA_TYPE
from ykconsole.engine.problems import Invalid, Problem, join_path
from ykconsole.engine.yaml.nodes import MAX_DEPTH, MAX_VALUES

TOO_DEEP_MESSAGE = f"The body is nested more than {MAX_DEPTH} levels deep."
MAX_FILES = 10_000

_FileName = Annotated[str, msgspec.Meta(max_length=4096, pattern=r"^[^\x00]*\Z")]
_PACKED_FILES: msgspec.msgpack.Decoder[list[tuple[str, bytes]]] = msgspec.msgpack.Decoder(
    Annotated[list[tuple[_FileName, bytes]], msgspec.Meta(min_length=1, max_length=MAX_FILES)]
)


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[bytes],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        content = stream.read()
        # An upper bound on the values, which would take 30 times the size of the text to decode.
        if sum(map(content.count, b",[{")) > MAX_VALUES:
            raise ParseError(f"The body holds more than {MAX_VALUES:,} values.")
        try:
            data = msgspec.json.decode(content.decode("utf-8-sig"))
        except RecursionError:
            raise ParseError(TOO_DEEP_MESSAGE) from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ParseError(f"The body is not valid JSON: {error}") from None
        _check_json(data, [])
        return data


def _check_json(value: Any, keys: list[str | int]) -> None:
    """Raise if the value is nested too deeply or contains a NUL character. `keys` is the path to it."""
    if isinstance(value, str):
        if "\0" in value:  # PostgreSQL cannot store it
            path = ""
            for step in keys:
                path = join_path(path, step if isinstance(step, str) else f"[{step}]")
            raise Invalid([Problem(path, "contains a NUL character")])
    elif isinstance(value, dict | list):
        if len(keys) >= MAX_DEPTH:
            raise ParseError(TOO_DEEP_MESSAGE)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_json(key, keys)
            keys.append(key)
            _check_json(item, keys)
            keys.pop()


class DocumentParser(BaseParser):
    """Returns the raw bytes of a YAML or JSON file, so that the engine can report line numbers."""

    media_type = "*/*"

    def parse(
        self,
        stream: IO[bytes],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        return stream.read()


def _encode_string(value: object) -> str:
    if isinstance(value, str | Promise):
        return str.__str__(str(value))  # the outer call converts a subclass to a plain str
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


class JsonRenderer(BaseRenderer):
    """Renders msgspec Structs, dataclasses and plain values as JSON."""

    media_type, format, charset = "application/json", "json", None

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return b"" if data is None else msgspec.json.encode(data, enc_hook=_encode_string)


class YamlRenderer(BaseRenderer):
    """Renders data as YAML. A string is treated as YAML already, and is not changed."""

    media_type, format = "application/yaml", "yaml"

    def render(self, data: Any, *_: Any, **__: Any) -> str:
        if isinstance(data, str):
            return data
        plain = msgspec.json.decode(msgspec.json.encode(data, enc_hook=_encode_string))
        return yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def body_as_files(request: Request) -> list[tuple[str, bytes]]:
    """Return the files in the request's body. Unless it is a pack of files, it is one unnamed file."""
    body = request.data if isinstance(request.data, bytes) else b""
    if request.content_type != FILES_MEDIA_TYPE:
        return [("", body)]
    try:
        return _PACKED_FILES.decode(body)
    except ValueError as error:
        raise ParseError(f"The body is not an array of [name, content] files: {error}") from None
