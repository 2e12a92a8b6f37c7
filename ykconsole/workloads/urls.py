from django.urls import path

from ykconsole.workloads.views import applications, pods, usage

app_name = "workloads"
urlpatterns = [
    path("applications/", applications.Applications.as_view(), name="applications"),
    path("applications/pending/", pods.Pending.as_view(), name="pending"),
    path("applications/freshness/", applications.Freshness.as_view(), name="freshness"),
    path("applications/<int:pk>/", applications.OneApplication.as_view(), name="application"),
    path("pods/", pods.Pods.as_view(), name="pods"),
    path("pods/<str:uid>/", pods.OnePod.as_view(), name="pod"),
    path("usage/", usage.Queues.as_view(), name="usage"),
    path("usage/queue/", usage.OneQueue.as_view(), name="queue"),
    path("usage/overrides/", usage.Freed.as_view(), name="freed"),
]
