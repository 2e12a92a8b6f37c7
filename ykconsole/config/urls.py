"""The console's routes. Each app has its pages in urls.py and its API in api/urls.py.

API routes are named `api:<name>`.
"""

from django.urls import include, path

APPS_WITH_API = ["dashboard", "changes", "explain", "advice", "delivery", "workloads", "policy", "accounts"]

api = [path("", include(f"ykconsole.{app}.api.urls")) for app in APPS_WITH_API]
urlpatterns = [
    path("api/v1/", include((api, "api"))),
    *(path("", include(f"ykconsole.{app}.urls")) for app in (*APPS_WITH_API, "common")),
    path("", include("ykconsole.accounts.signin_urls")),
]

handler400 = "ykconsole.common.errors.bad_request"
handler403 = "ykconsole.common.errors.forbidden"
handler404 = "ykconsole.common.errors.not_found"
handler500 = "ykconsole.common.errors.server_error"
