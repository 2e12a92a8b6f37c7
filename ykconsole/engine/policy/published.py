"""A revision as the webhook receives it, in a ConfigMap or a file."""

import base64
import gzip
import zlib
from typing import Any

import msgspec
from msgspec import Struct

from ykconsole.engine.policy.document import Policy, canonical_policy, digest
from ykconsole.engine.problems import Invalid, Problem
from ykconsole.engine.queues.model import Limit, QueueResources

POLICY_CONFIGMAP = "ykconsole-policy"
# The key of YuniKorn's ConfigMap that holds a `Temporary`, while there is one.
TEMPORARY = "ykconsole.temporary"
POLICY_FILE = "policy.json"
COMPRESSED_KEY = POLICY_FILE + ".gz"

FORMAT = 1
# A ConfigMap holds 1 MiB; the rest is left for keys that are not ours.
MAX_STORED_BYTES = 900 << 10
MAX_PLAIN_BYTES = 256 << 10
MAX_EXPANDED_BYTES = 16 << 20


class _Header(Struct):
    format: int


class QueueSettings(Struct, frozen=True, omit_defaults=True):
    """The fields of a queue that a schedule or an adjustment can set."""

    resources: QueueResources | None = None
    maxapplications: int = 0
    limits: tuple[Limit, ...] = ()


class ChangedQueue(Struct, frozen=True):
    usual: QueueSettings
    delivered: QueueSettings


class Temporary(Struct, frozen=True, omit_defaults=True):
    """What schedules and adjustments have changed. It is delivered too, so that adopting can leave it out."""

    queues: dict[str, ChangedQueue] = {}
    exempt: tuple[str, ...] = ()  # namespaces

    def __bool__(self) -> bool:
        return bool(self.queues or self.exempt)


def read_temporary(text: str) -> Temporary | None:
    try:
        return msgspec.json.decode(text, type=Temporary)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None


class PublishedRevision(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    revision: int
    digest: str
    policy: Policy
    temporary: Temporary | msgspec.UnsetType = msgspec.UNSET


def encode(revision: int, policy: Policy, temporary: Temporary | None = None) -> bytes:
    published = PublishedRevision(
        revision=revision,
        digest=digest(policy),
        policy=canonical_policy(policy),
        temporary=temporary or msgspec.UNSET,
    )
    return msgspec.json.encode(published, order="deterministic")


def _invalid(cause: object) -> Invalid:
    return Invalid([Problem("", str(cause), source=POLICY_FILE)])


def decode(content: bytes) -> PublishedRevision:
    """Decode a published revision, and raise Invalid if it is damaged or has another format.

    The policy is not validated again: the digest shows that it is the one that was validated and published.
    """
    try:
        if (found := msgspec.json.decode(content, type=_Header).format) != FORMAT:
            raise _invalid(f"has format {found}, and this version of ykconsole reads format {FORMAT}")
        published = msgspec.json.decode(content, type=PublishedRevision)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise _invalid(f"is damaged, or from a newer version of ykconsole: {error}") from None
    if digest(published.policy) != published.digest:
        raise _invalid("does not match its digest: it was changed after it was published")
    return published


def _compress(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=6, mtime=0)


def fits(content: bytes) -> bool:
    """Return whether the content fits in a ConfigMap, compressed if necessary."""
    if len(content) <= MAX_STORED_BYTES:
        return True
    return len(content) <= MAX_EXPANDED_BYTES and len(_compress(content)) <= MAX_STORED_BYTES


def to_configmap(content: bytes) -> dict[str, dict[str, str | None]]:
    """Return our keys of the ConfigMap as a merge patch. None marks the key to remove."""
    if len(content) <= MAX_PLAIN_BYTES:
        return {"data": {POLICY_FILE: content.decode()}, "binaryData": {COMPRESSED_KEY: None}}
    packed = base64.b64encode(_compress(content)).decode()
    return {"data": {POLICY_FILE: None}, "binaryData": {COMPRESSED_KEY: packed}}


def from_configmap(configmap: dict[str, Any]) -> bytes | None:
    """Return the content to pass to `decode`, or None if the ConfigMap has neither of our keys."""
    if packed := (configmap.get("binaryData") or {}).get(COMPRESSED_KEY):
        try:
            return zlib.decompressobj(wbits=31).decompress(base64.b64decode(packed), MAX_EXPANDED_BYTES)
        except (zlib.error, ValueError) as error:
            raise _invalid(f"cannot be decompressed: {error}") from None
    text: str | None = (configmap.get("data") or {}).get(POLICY_FILE)
    return None if text is None else text.encode()
