from django.urls import path

from ykconsole.accounts.views import audit, tokens, users

app_name = "accounts"
urlpatterns = [
    path("users/", users.UserList.as_view(), name="users"),
    path("users/add/", users.UserAdd.as_view(), name="user-add"),
    path("users/<int:pk>/", users.UserEdit.as_view(), name="user"),
    path("users/<int:pk>/delete/", users.UserDelete.as_view(), name="user-delete"),
    path("password/", users.PasswordChange.as_view(), name="password"),
    path("tokens/", tokens.TokenList.as_view(), name="tokens"),
    path("tokens/add/", tokens.TokenAdd.as_view(), name="token-add"),
    path("tokens/<int:pk>/revoke/", tokens.TokenRevoke.as_view(), name="token-revoke"),
    path("audit/", audit.AuditLog.as_view(), name="audit"),
]
