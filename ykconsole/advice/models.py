"""The daily summaries of real use. Only the worker writes these rows."""

from django.db import models

from ykconsole.common.fields import ValueField
from ykconsole.engine.advice.summaries import Summary

KEPT_DAYS = 35


class Day(models.Model):
    """The last attempt to read one day, in UTC. Only a whole day has summaries."""

    WHOLE, PARTIAL, FAILED = "whole", "partial", "failed"

    day = models.DateField(primary_key=True)
    state = models.TextField()
    cause = models.TextField(default="")  # why it is left out, or is whole only for some namespaces
    pods = models.IntegerField(default=0)
    measured_pods = models.IntegerField(default=0)  # fewer if they are a sample
    read_at = models.DateTimeField()
    retry_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"{self.day}: {self.state}"


class GroupSummary(models.Model):
    """What one of the engine's `Group`s used on one day."""

    day = models.DateField(db_index=True)
    namespace = models.TextField()
    queue = models.TextField()
    override = models.TextField()
    kind = models.TextField()
    summary = ValueField[Summary](Summary)

    class Meta:
        indexes = [models.Index(fields=["namespace", "day"], name="summary_by_namespace")]

    def __str__(self) -> str:
        return f"{self.namespace} on {self.day}"
