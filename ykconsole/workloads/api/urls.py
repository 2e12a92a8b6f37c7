from django.urls import path

from ykconsole.workloads.api import nodes, views

urlpatterns = [
    path("applications", views.ApplicationListApiView.as_view(), name="applications"),
    path("applications/<int:id>", views.ApplicationDetailApiView.as_view(), name="application"),
    path("applications/<int:id>/pods", views.ApplicationPodListApiView.as_view(), name="application-pods"),
    path("applications/<int:id>/jobs", views.ApplicationJobListApiView.as_view(), name="application-jobs"),
    path("preemptions", views.PreemptionListApiView.as_view(), name="preemptions"),
    path("nodes", nodes.NodeListApiView.as_view(), name="nodes"),
    path("pods", views.PodListApiView.as_view(), name="pods"),
    path("pending", views.PendingPodListApiView.as_view(), name="pending"),
    path("usage/queues", views.QueueUsageListApiView.as_view(), name="usage-queues"),
    path("usage/report", views.UsageReportApiView.as_view(), name="usage-report"),
    path("usage/history", views.UsageHistoryApiView.as_view(), name="usage-history"),
    path("usage/overrides", views.FreedRequestsListApiView.as_view(), name="usage-overrides"),
    path("sources", views.SourceListApiView.as_view(), name="sources"),
    path("set-aside", views.SetAsideListApiView.as_view(), name="set-aside"),
]
