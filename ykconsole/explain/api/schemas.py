"""The query of the explain endpoint."""

from rest_framework import serializers

from ykconsole.engine.policy_tests.cases import MAX_NAME_LENGTH
from ykconsole.explain.forms import POLICIES
from ykconsole.policy.api.schemas import ChangeQuery


class ExplainQuery(ChangeQuery):
    user = serializers.CharField(
        default="",
        max_length=1000,
        help_text="Who creates it: by default an exported object's owner, or `user`.",
    )
    group = serializers.ListField(child=serializers.CharField(max_length=1000), default=list, max_length=1000)
    namespace = serializers.CharField(default="", max_length=63, help_text="Used if the object names none.")
    policy = serializers.ChoiceField([name for name, _ in POLICIES], default="published")


class CaseQuery(ExplainQuery):
    name = serializers.CharField(default="", max_length=MAX_NAME_LENGTH, help_text="The case's name.")
