"""What the worker has observed about delivery.

Each table has one kind of writer, so that no task overwrites the results of another.
"""

from django.db import models

from ykconsole.accounts.roles import Actor
from ykconsole.policy.models import Revision

POLICY, QUEUES = "policy", "queues"
TARGETS = (POLICY, QUEUES)
# For the audit log. No user or token can have this name.
WORKER = Actor("the worker", "")


def storable(text: str) -> str:
    """Return the text with the characters that PostgreSQL cannot store replaced."""
    return text.replace("\0", "?").encode(errors="replace").decode()


class Target(models.Model):
    """The state in which the worker last found a delivery target."""

    name = models.CharField(primary_key=True, max_length=16)
    location = models.TextField()  # empty if the target does not exist, as for queues with no cluster
    # The newest revision at the last check.
    checked_for = models.PositiveIntegerField(db_column="judged_for", default=0)
    switch = models.BigIntegerField(db_default=0, default=0)  # that revision's last switch then, if any
    is_managed = models.BooleanField(default=True)  # whether that revision has content for this target
    is_current = models.BooleanField(default=False)  # whether the target holds that content
    checksum = models.CharField(max_length=64)  # what its reader reports once it has loaded the content
    semantic_hash = models.CharField(db_column="meaning", max_length=64)
    marker = models.TextField()
    hot_refresh = models.BooleanField(default=True)
    partitions = models.JSONField(default=list)
    drift = models.TextField()  # why the content may not be overwritten
    content = models.TextField()  # kept only while it is drift, or queues that no revision manages
    temporary = models.TextField(db_default="", default="")  # what was delivered beside drifted queues
    obstacle = models.TextField()  # any reason other than drift not to write the revision
    is_refused = models.BooleanField(db_default=False, default=False)  # if that reason is the scheduler's
    notice = models.TextField(db_default="", default="")  # about outside edits that have no effect
    error = models.TextField()  # why the last attempt failed; the other fields are from before it
    changed_at = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class LoadReport(models.Model):
    """What a target's readers last said: the webhook replicas, or the scheduler."""

    name = models.CharField(primary_key=True, max_length=16)
    replicas = models.JSONField(default=list)
    checksum = models.TextField()
    marker = models.TextField()
    hot_refresh = models.BooleanField(default=True)
    has_rules = models.BooleanField(default=True)
    partitions = models.JSONField(default=list)
    is_askable = models.BooleanField(default=True)  # False without the scheduler's URL
    error = models.TextField()
    unchanged_since = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "delivery_report"

    def __str__(self) -> str:
        return self.name


class Delivery(models.Model):
    """How far one revision got with one target."""

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="+")
    target = models.CharField(max_length=16)
    semantic_hash = models.CharField(
        db_column="meaning", max_length=64, db_index=True
    )  # empty if it has nothing for the target
    written_at = models.DateTimeField(null=True)
    loaded_at = models.DateTimeField(null=True)
    switch = models.BigIntegerField(db_default=0, default=0)  # the revision's last one that was written
    repairs = models.PositiveIntegerField(default=0)  # times written again after it was deleted

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "target"], name="one_delivery_a_target")]

    def __str__(self) -> str:
        return f"revision {self.revision_id} to {self.target}"


class QueueAttempt(models.Model):
    """What the scheduler has made of one set of queues, until it has loaded them."""

    semantic_hash = models.CharField(primary_key=True, max_length=64)
    revision = models.PositiveIntegerField(default=0)  # for which its validation was last asked
    asked_at = models.DateTimeField(null=True)
    refusal = models.TextField()  # what its validation said against them
    failed_in = models.PositiveIntegerField(null=True)  # the revision in which they passed, but did not load
    checksum = models.CharField(max_length=64)  # of the text that the worker wrote, while it may be undone

    def __str__(self) -> str:
        return self.semantic_hash

    @property
    def is_refused(self) -> bool:
        return bool(self.refusal or self.failed_in)


class QueueCopy(models.Model):
    """A queue document that the worker wrote or replaced, kept so that it can be put back."""

    checksum = models.CharField(primary_key=True, max_length=64)
    key = models.TextField()  # such as queues.yaml
    text = models.TextField()
    is_put_back = models.BooleanField(default=False)  # if so, it is not drift, even if it is in no revision
    kept_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.checksum


class OverwriteApproval(models.Model):
    """An admin's permission to overwrite a target's drifted content once."""

    target = models.CharField(primary_key=True, max_length=16)
    semantic_hash = models.CharField(db_column="meaning", max_length=64)
    # The first revision that may overwrite it. After an adoption, it is the one with the adopted content.
    from_revision = models.PositiveIntegerField()
    is_adoption = models.BooleanField()

    class Meta:
        db_table = "delivery_clearance"

    def __str__(self) -> str:
        return self.target


class AdmissionKeys(models.Model):
    """The `admissionController.*` keys of YuniKorn's ConfigMaps. There is one row."""

    seen = models.JSONField()  # their values at the last check
    accepted = models.JSONField()  # when they were first seen, or last agreed with the policy

    def __str__(self) -> str:
        return "admissionController keys"


class TaskRun(models.Model):
    """The latest run of a periodic task, by any worker."""

    name = models.CharField(primary_key=True, max_length=100)
    lane = models.CharField(max_length=16)
    period_seconds = models.FloatField()
    host = models.TextField()
    error = models.TextField()
    ended_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
