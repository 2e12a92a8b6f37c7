"""Each app brings its pages in urls.py and its API in api_urls.py; API routes are named `api:<name>`."""

from django.urls import include, path

APPS = ["ui", "preview", "delivery", "workloads", "policy", "accounts"]

api = [path("", include(f"ykconsole.{app}.api_urls")) for app in APPS]
urlpatterns = [
    path("api/v1/", include((api, "api"))),
    *(path("", include(f"ykconsole.{app}.urls")) for app in APPS),
    path("", include("ykconsole.accounts.signin")),
    path("", include("ykconsole.web.urls")),
]

handler400 = "ykconsole.web.errors.bad_request"
handler403 = "ykconsole.web.errors.forbidden"
handler404 = "ykconsole.web.errors.not_found"
handler500 = "ykconsole.web.errors.server_error"
