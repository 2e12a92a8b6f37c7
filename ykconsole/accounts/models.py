from datetime import timedelta

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import ASCIIUsernameValidator
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from ykconsole.accounts.roles import Role, lowest_role

# We learn that a user has left a group only at sign-in, so a role from the identity provider must expire.
SSO_ROLE_LIFETIME = timedelta(days=30)


class User(AbstractBaseUser):
    username = models.CharField(
        max_length=150,
        unique=True,
        validators=[ASCIIUsernameValidator()],
        help_text="Letters, digits and @ . + - _",
    )
    role = models.CharField(max_length=10, choices=Role, blank=True)
    is_active = models.BooleanField(
        "active", default=True, help_text="An inactive user cannot sign in, and their tokens stop working."
    )
    single_sign_on = models.BooleanField(default=False, editable=False)
    sso_groups = models.JSONField(default=list, db_default=[], blank=True, editable=False)  # at last sign-in
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    USERNAME_FIELD = "username"
    objects = BaseUserManager()

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="username_in_any_case", violation_error_message="That name is taken."
            )
        ]

    @property
    def is_current(self) -> bool:
        """Return whether the user is active, and what single sign-on said of them has not expired."""
        expired = (
            self.single_sign_on and (self.last_login or self.created_at) < timezone.now() - SSO_ROLE_LIFETIME
        )
        return self.is_active and not expired

    @property
    def current_role(self) -> str:
        return self.role if self.is_current else ""


class Token(models.Model):
    name = models.CharField(max_length=100, help_text="What the token is for, such as the pipeline using it.")
    role = models.CharField(max_length=10, choices=Role)
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens")
    team = models.CharField(max_length=50, blank=True, db_default="")  # only a service token has one
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=10, editable=False, help_text="How the secret begins.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def current_role(self) -> str:
        """Return the role in effect, which is never higher than the role of the token's user."""
        if self.team:
            return ""
        return lowest_role(self.role, self.user.current_role) if self.user else self.role


class AuditEntry(models.Model):
    """One change or sign-in. It stores names, not foreign keys, so it remains when its subject is deleted."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=100)
    target = models.TextField(blank=True)
    detail = models.TextField(blank=True)
    address = models.CharField(max_length=45, blank=True)
    token_id = models.BigIntegerField(null=True, help_text="The token that was used, if any.")

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["actor", "-id"]), models.Index(fields=["action", "-id"])]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.target}"
