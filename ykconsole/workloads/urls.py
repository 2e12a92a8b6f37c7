from django.urls import path

from ykconsole.workloads.views import applications, nodes, pods, preemptions, report, set_aside, usage

app_name = "workloads"
urlpatterns = [
    path("applications/", applications.ApplicationListView.as_view(), name="applications"),
    path("applications/pending/", pods.PendingPodListView.as_view(), name="pending"),
    path("applications/preemptions/", preemptions.PreemptionListView.as_view(), name="preemptions"),
    path("applications/freshness/", applications.FreshnessView.as_view(), name="freshness"),
    path("applications/set-aside/", set_aside.SetAsideListView.as_view(), name="set-aside"),
    path("applications/<int:pk>/", applications.ApplicationDetailView.as_view(), name="application"),
    path("nodes/", nodes.NodeListView.as_view(), name="nodes"),
    # No node has an underscore in its name.
    path("nodes/by_pool/", nodes.PoolListView.as_view(), name="pools"),
    path("nodes/in_total/", nodes.NodeTotalsView.as_view(), name="node-totals"),
    path("nodes/<str:name>/", nodes.NodeDetailView.as_view(), name="node"),
    path("pods/", pods.PodListView.as_view(), name="pods"),
    path("pods/<str:uid>/", pods.PodDetailView.as_view(), name="pod"),
    path("usage/", usage.QueueUsageListView.as_view(), name="usage"),
    path("usage/report/", report.UsageReportView.as_view(), name="report"),
    path("usage/queue/", usage.QueueUsageDetailView.as_view(), name="queue"),
    path("usage/overrides/", usage.FreedRequestsListView.as_view(), name="freed"),
]
