import json

import pytest

from ykconsole.engine.policy.document import Policy
from ykconsole.engine.policy.files import apply_files


@pytest.mark.parametrize("text", ["a \U0001f984 b", "\\\U0001f984", r"\ud83e\udd84"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_may_escape_a_character_in_two_parts(text, encoding):
    spec = {"namespacePatterns": [{"pattern": "a", "description": text}]}
    content = json.dumps({"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": spec}).encode(encoding)
    [pattern] = apply_files(Policy(), [("policy.json", content)]).policy.namespace_patterns
    assert pattern.description == text


@pytest.mark.parametrize("text", ["\x7f", "a \x85 b", "a \u2028 b", "\uffff"])
def test_json_may_hold_a_character_that_yaml_would_not(text):
    spec = {"namespacePatterns": [{"pattern": "a", "description": text}]}
    content = json.dumps({"apiVersion": "ykconsole/v1", "kind": "Policy", "spec": spec}, ensure_ascii=False)
    [pattern] = apply_files(Policy(), [("policy.json", content.encode())]).policy.namespace_patterns
    assert pattern.description == text
