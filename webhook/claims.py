"""The engine's test for a claim, in CEL, so that the API server can apply it while we are down.

It may match more than the engine would, which costs a call. It must never match less.
"""

import msgspec

from ykconsole.engine.identity import Trust
from ykconsole.engine.objects import USER_INFO, USERNAME

# The API server refuses an expression of over 100,000 characters.
MAX_TRUST_CHARACTERS = 50_000


def literal(text: str) -> str:
    """JSON's escapes are all CEL's too, and other characters are left as they are."""
    return msgspec.json.encode(text).decode()


def _changed(field: str, key: str) -> str:
    def value(of: str) -> str:
        # Every step is optional: a Binding has no spec.
        holder = f"{of}.?spec.?jobTemplate.?spec.?template.or({of}.?spec.?template).orValue({of})"
        return f"{holder}.?metadata.?{field}[?{literal(key)}]"

    return f"{value('object')} != (oldObject == null ? optional.none() : {value('oldObject')})"


def _trusted(trust: Trust) -> str:
    tests = [f"request.userInfo.username.matches({literal(pattern)})" for pattern in trust.users.patterns]
    tests += [
        f"request.userInfo.?groups.orValue([]).exists(group, group.matches({literal(pattern)}))"
        for pattern in trust.groups.patterns
    ]
    # Callers left out here are still trusted by the webhook; they only need it to be up.
    while sum(map(len, tests)) > MAX_TRUST_CHARACTERS:
        tests.pop()
    return f"request.userInfo.username != {literal(trust.scheduler)} && ({' || '.join(tests) or 'false'})"


def claim_condition(trust: Trust) -> str:
    # In this order, a pod with no identity never pays for the patterns.
    changed = f"{_changed('annotations', USER_INFO)} || {_changed('labels', USERNAME)}"
    return f"({changed}) && !({_trusted(trust)})"
