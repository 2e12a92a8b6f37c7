from django.urls import path
from rest_framework.routers import SimpleRouter

from ykconsole.accounts import api

router = SimpleRouter(trailing_slash=False)
router.register("users", api.Users)
router.register("tokens", api.Tokens)
router.register("audit", api.Audit)

urlpatterns = [
    *router.urls,
    path("whoami", api.Caller.as_view(), name="whoami"),
    path("password", api.Password.as_view(), name="password"),
]
