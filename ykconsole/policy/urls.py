from django.urls import URLPattern, path

from ykconsole.engine.policy.outline import Kind
from ykconsole.policy.views import admission, files, limits, partitions, queues, rules, schedules

app_name = "policy"


def _limit_routes(prefix: str, kind: Kind) -> list[URLPattern]:
    edit, delete = limits.LimitEditView.as_view(kind=kind), limits.LimitDeleteView.as_view(kind=kind)
    return [
        path(f"{prefix}/<int:pk>/limits/add/", edit, name=f"{kind}-limit-add"),
        path(f"{prefix}/<int:pk>/limits/<slug:limit>/", edit, name=f"{kind}-limit"),
        path(f"{prefix}/<int:pk>/limits/<slug:limit>/delete/", delete, name=f"{kind}-limit-delete"),
    ]


urlpatterns = [
    path("overrides/", admission.OverrideListView.as_view(), name="overrides"),
    path("overrides/add/", admission.OverrideEditView.as_view(), name="override-add"),
    path("overrides/<int:pk>/", admission.OverrideEditView.as_view(), name="override"),
    path("overrides/<int:pk>/delete/", admission.OverrideDeleteView.as_view(), name="override-delete"),
    path("patterns/", admission.NamespacePatternListView.as_view(), name="patterns"),
    path("patterns/add/", admission.NamespacePatternEditView.as_view(), name="pattern-add"),
    path("patterns/<int:pk>/", admission.NamespacePatternEditView.as_view(), name="pattern"),
    path("patterns/<int:pk>/delete/", admission.NamespacePatternDeleteView.as_view(), name="pattern-delete"),
    path("settings/", admission.SettingsEditView.as_view(), name="settings"),
    path("queues/", queues.QueueTreeView.as_view(), name="queues"),
    path("queues/lines/", queues.QueueTreeLinesView.as_view(), name="queue-lines"),
    path("queues/start/", partitions.SchedulerStartView.as_view(), name="scheduler-start"),
    path("queues/remove/", partitions.SchedulerRemoveView.as_view(), name="scheduler-remove"),
    path("queues/<int:pk>/", queues.QueueEditView.as_view(), name="queue"),
    path("queues/<int:parent>/add/", queues.QueueEditView.as_view(), name="queue-add"),
    path("queues/<int:pk>/delete/", queues.QueueDeleteView.as_view(), name="queue-delete"),
    *_limit_routes("queues", "queue"),
    path("queues/partitions/", partitions.PartitionListView.as_view(), name="partitions"),
    path("queues/partitions/add/", partitions.PartitionEditView.as_view(), name="partition-add"),
    path("queues/partitions/<int:pk>/", partitions.PartitionEditView.as_view(), name="partition"),
    path(
        "queues/partitions/<int:pk>/delete/",
        partitions.PartitionDeleteView.as_view(),
        name="partition-delete",
    ),
    *_limit_routes("queues/partitions", "partition"),
    path("rules/", rules.PlacementRuleListView.as_view(), name="rules"),
    path("rules/add/", rules.PlacementRuleEditView.as_view(), name="rule-add"),
    path("rules/preset/", rules.PlacementRulePresetView.as_view(), name="rule-preset"),
    path("rules/<int:pk>/", rules.PlacementRuleEditView.as_view(), name="rule"),
    path("rules/<int:pk>/delete/", rules.PlacementRuleDeleteView.as_view(), name="rule-delete"),
    path("timetable/schedules/add/", schedules.ScheduleEditView.as_view(), name="schedule-add"),
    path("timetable/schedules/<int:pk>/", schedules.ScheduleEditView.as_view(), name="schedule"),
    path(
        "timetable/schedules/<int:pk>/delete/", schedules.ScheduleDeleteView.as_view(), name="schedule-delete"
    ),
    path("import/", files.DraftImportView.as_view(), name="import"),
    path("export/", files.PolicyExportView.as_view(), name="export"),
    path("discard/", files.DraftDiscardView.as_view(), name="discard"),
]
