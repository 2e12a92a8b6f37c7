from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from ykconsole.accounts import tokens, users
from ykconsole.accounts.api.schemas import (
    AuditEntrySerializer,
    CallerSerializer,
    NewTokenSerializer,
    PasswordResetSerializer,
    PasswordSerializer,
    TokenSerializer,
    UserSerializer,
)
from ykconsole.accounts.filtersets import (
    AuditEntryApiFilterSet,
    TokenApiFilterSet,
    UserApiFilterSet,
)
from ykconsole.accounts.models import AuditEntry, Token, User
from ykconsole.accounts.roles import Role, actor_of
from ykconsole.accounts.signin import change_own_password


class UserViewSet(viewsets.ModelViewSet[User]):
    """People who can sign in. For admins."""

    read_role = write_role = Role.ADMIN
    http_method_names = ["get", "head", "post", "patch", "delete"]
    queryset = User.objects.all()
    serializer_class = UserSerializer
    filterset_class = UserApiFilterSet

    def perform_destroy(self, instance: User) -> None:
        users.delete_user(instance, actor_of(self.request))

    @extend_schema(request=PasswordResetSerializer, responses=PasswordResetSerializer)
    @action(detail=False, methods=["post"], url_path="reset-password")
    def reset_password(self, request: Request) -> Response:
        """Activate a user and give them a random password. `admin` is created, or made an admin again."""
        serializer = PasswordResetSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        name = serializer.validated_data["username"]
        return Response({"username": name, "password": users.reset_password(name, actor_of(request))})


class TokenViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Token]):
    """API tokens. Admins see them all; any other token sees only itself."""

    write_role = Role.VIEWER
    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    filterset_class = TokenApiFilterSet

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.visible_tokens(actor_of(self.request))

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        serializer = TokenSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        token, secret = tokens.create_token(**serializer.validated_data, actor=actor_of(request))
        return Response({**TokenSerializer(token).data, "secret": secret}, status=201)

    def perform_destroy(self, instance: Token) -> None:
        tokens.revoke_token(instance, actor_of(self.request))


class AuditEntryViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[AuditEntry]):
    """Every change and sign-in, newest first. For admins."""

    read_role = write_role = Role.ADMIN
    queryset = AuditEntry.objects.all()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditEntryApiFilterSet


class CallerApiView(APIView):
    """Who you are acting as, and with which role."""

    @extend_schema(responses=CallerSerializer)
    def get(self, request: Request) -> Response:
        return Response(CallerSerializer(actor_of(request)).data)


class PasswordApiView(APIView):
    """Change your own password. That ends your sessions; your tokens keep working."""

    write_role = Role.VIEWER

    @extend_schema(request=PasswordSerializer, responses={204: None})
    def put(self, request: Request) -> Response:
        serializer = PasswordSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        change_own_password(request._request, **serializer.validated_data)
        return Response(status=204)
