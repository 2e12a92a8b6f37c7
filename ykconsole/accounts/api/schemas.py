"""Request and response bodies for users, tokens and the audit log."""

from typing import Any

from rest_framework import serializers

from ykconsole.accounts import tokens, users
from ykconsole.accounts.models import AuditEntry, User
from ykconsole.accounts.roles import Role, actor_of
from ykconsole.common.api.schemas import StrictSerializer
from ykconsole.engine.problems import Invalid, Problem


class UserSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    username = serializers.CharField(max_length=150)
    role = serializers.ChoiceField(Role.choices, allow_blank=True, help_text="Empty for none.")
    password = serializers.CharField(write_only=True, trim_whitespace=False, max_length=1000)
    active = serializers.BooleanField(source="is_active", required=False)
    singleSignOn = serializers.BooleanField(source="single_sign_on", read_only=True)
    lastSignIn = serializers.DateTimeField(source="last_login", read_only=True, allow_null=True)

    def create(self, validated_data: dict[str, Any]) -> User:
        return users.create_user(**validated_data, actor=actor_of(self.context["request"]))

    def update(self, instance: User, validated_data: dict[str, Any]) -> User:
        if validated_data.pop("username", instance.username) != instance.username:
            raise Invalid([Problem("username", "cannot be changed, because the audit log refers to it")])
        return users.update_user(instance, actor_of(self.context["request"]), **validated_data)


class PasswordResetSerializer(StrictSerializer):
    username = serializers.CharField(max_length=150)
    password = serializers.CharField(read_only=True, help_text="Shown only this once.")


class TokenSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=100)
    role = serializers.ChoiceField(Role.choices)
    days = serializers.IntegerField(
        write_only=True,
        allow_null=True,
        default=tokens.DEFAULT_DAYS,
        min_value=1,
        max_value=tokens.MAX_DAYS,
        error_messages=dict.fromkeys(("min_value", "max_value"), f"must be from 1 to {tokens.MAX_DAYS}"),
        help_text="Until it expires; null for never.",
    )
    service = serializers.BooleanField(write_only=True, default=False, help_text="Belongs to no user.")
    user = serializers.CharField(read_only=True, allow_null=True)
    prefix = serializers.CharField(read_only=True)
    createdAt = serializers.DateTimeField(source="created_at", read_only=True)
    expiresAt = serializers.DateTimeField(source="expires_at", read_only=True, allow_null=True)
    lastUsedAt = serializers.DateTimeField(source="last_used_at", read_only=True, allow_null=True)


class NewTokenSerializer(TokenSerializer):
    secret = serializers.CharField(read_only=True, help_text="Shown only this once.")


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    token = serializers.IntegerField(source="token_id", allow_null=True)

    class Meta:
        model = AuditEntry
        fields = ["id", "at", "actor", "action", "target", "detail", "address", "token"]


class CallerSerializer(StrictSerializer):
    name = serializers.CharField()
    role = serializers.ChoiceField(Role.choices)


class PasswordSerializer(StrictSerializer):
    current = serializers.CharField(trim_whitespace=False, max_length=1000)
    password = serializers.CharField(trim_whitespace=False, max_length=1000)
