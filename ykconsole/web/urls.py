from django.urls import path
from django.views.generic import TemplateView

from ykconsole.web import probes
from ykconsole.web.api.views import SchemaView

app_name = "web"
urlpatterns = [
    path("healthz", probes.Health.as_view(), name="health"),
    path("readyz", probes.Readiness.as_view(), name="readiness"),
    path("metrics", probes.Metrics.as_view(), name="metrics"),
    path("api-browser/", TemplateView.as_view(template_name="web/api_browser.html"), name="api-browser"),
    path("api/v1/schema", SchemaView.as_view(), name="schema"),
]
