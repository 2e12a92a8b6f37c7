from django.urls import path
from rest_framework.routers import SimpleRouter

from ykconsole.policy.api.views import documents, rows

router = SimpleRouter(trailing_slash=False)
router.register("overrides", rows.OverrideViewSet, "override")
router.register("namespace-patterns", rows.NamespacePatternViewSet, "namespace-pattern")
router.register("partitions", rows.PartitionViewSet, "partition")
router.register("queues", rows.QueueViewSet, "queue")
router.register("schedules", rows.ScheduleViewSet, "schedule")
router.register("placement-rules", rows.PlacementRuleViewSet, "placement-rule")

urlpatterns = [
    path("policy/schema", documents.PolicySchemaApiView.as_view(), name="policy-schema"),
    path("draft", documents.DraftApiView.as_view(), name="draft"),
    path("export", documents.ExportApiView.as_view(), name="export"),
    path("settings", documents.SettingsApiView.as_view(), name="settings"),
    path("scheduler", documents.SchedulerSectionApiView.as_view(), name="scheduler"),
    *router.urls,
]
