"""The bodies and query parameters of the API for real use and advice."""

from typing import Literal

from msgspec import Struct
from rest_framework import serializers

from ykconsole.advice.advisor import SUBJECTS
from ykconsole.advice.evidence import GROUPINGS
from ykconsole.common.api.query import PageQuery
from ykconsole.engine.policy.document import OverrideSpec
from ykconsole.engine.yaml.document_part import DocumentPart


class RealUseQuery(PageQuery):
    by = serializers.ChoiceField(GROUPINGS, default=GROUPINGS[0])


class AdviceQuery(PageQuery):
    by = serializers.ChoiceField(SUBJECTS, default=SUBJECTS[0])
    name = serializers.CharField(default="", allow_blank=True, help_text="Only this one.")


class AdviceSubject(DocumentPart, frozen=True, kw_only=True):
    by: Literal["namespace", "override"] = "namespace"
    name: str


class Trial(Struct):
    """`change` is null if the published policy already has this override."""

    change: int | None
    override: OverrideSpec
