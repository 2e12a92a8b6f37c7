from django.urls import path

from ykconsole.workloads import api

urlpatterns = [
    path("applications", api.Applications.as_view(), name="applications"),
    path("applications/<int:id>", api.OneApplication.as_view(), name="application"),
    path("applications/<int:id>/pods", api.ApplicationPods.as_view(), name="application-pods"),
    path("pods", api.Pods.as_view(), name="pods"),
    path("pending", api.Pending.as_view(), name="pending"),
    path("usage/queues", api.Queues.as_view(), name="usage-queues"),
    path("usage/history", api.History.as_view(), name="usage-history"),
    path("usage/overrides", api.Freed.as_view(), name="usage-overrides"),
    path("sources", api.Sources.as_view(), name="sources"),
]
