"""The query of the explain endpoint."""

from rest_framework import serializers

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
