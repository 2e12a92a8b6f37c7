from django.urls import URLPattern, path

from ykconsole.policy.models import Partition, Queue
from ykconsole.policy.views import admission, files, limits, partitions, queues, rules

app_name = "policy"


def _limit_pages(start: str, name: str, model: type[Queue] | type[Partition]) -> list[URLPattern]:
    edit, delete = limits.LimitEdit.as_view(model=model), limits.LimitDelete.as_view(model=model)
    return [
        path(f"{start}/<int:pk>/limits/add/", edit, name=f"{name}-limit-add"),
        path(f"{start}/<int:pk>/limits/<int:index>/", edit, name=f"{name}-limit"),
        path(f"{start}/<int:pk>/limits/<int:index>/delete/", delete, name=f"{name}-limit-delete"),
    ]


urlpatterns = [
    path("overrides/", admission.OverrideList.as_view(), name="overrides"),
    path("overrides/add/", admission.OverrideEdit.as_view(), name="override-add"),
    path("overrides/<int:pk>/", admission.OverrideEdit.as_view(), name="override"),
    path("overrides/<int:pk>/delete/", admission.OverrideDelete.as_view(), name="override-delete"),
    path("patterns/", admission.PatternList.as_view(), name="patterns"),
    path("patterns/add/", admission.PatternEdit.as_view(), name="pattern-add"),
    path("patterns/<int:pk>/", admission.PatternEdit.as_view(), name="pattern"),
    path("patterns/<int:pk>/delete/", admission.PatternDelete.as_view(), name="pattern-delete"),
    path("settings/", admission.SettingsEdit.as_view(), name="settings"),
    path("queues/", queues.QueueTree.as_view(), name="queues"),
    path("queues/lines/", queues.QueueLines.as_view(), name="queue-lines"),
    path("queues/start/", partitions.SchedulerStart.as_view(), name="scheduler-start"),
    path("queues/remove/", partitions.SchedulerRemove.as_view(), name="scheduler-remove"),
    path("queues/<int:pk>/", queues.QueueEdit.as_view(), name="queue"),
    path("queues/<int:parent>/add/", queues.QueueEdit.as_view(), name="queue-add"),
    path("queues/<int:pk>/delete/", queues.QueueDelete.as_view(), name="queue-delete"),
    *_limit_pages("queues", "queue", Queue),
    path("queues/partitions/", partitions.PartitionList.as_view(), name="partitions"),
    path("queues/partitions/add/", partitions.PartitionEdit.as_view(), name="partition-add"),
    path("queues/partitions/<int:pk>/", partitions.PartitionEdit.as_view(), name="partition"),
    path("queues/partitions/<int:pk>/delete/", partitions.PartitionDelete.as_view(), name="partition-delete"),
    *_limit_pages("queues/partitions", "partition", Partition),
    path("rules/", rules.RuleList.as_view(), name="rules"),
    path("rules/add/", rules.RuleEdit.as_view(), name="rule-add"),
    path("rules/preset/", rules.RulePreset.as_view(), name="rule-preset"),
    path("rules/<int:pk>/", rules.RuleEdit.as_view(), name="rule"),
    path("rules/<int:pk>/delete/", rules.RuleDelete.as_view(), name="rule-delete"),
    path("import/", files.Import.as_view(), name="import"),
    path("export/", files.Export.as_view(), name="export"),
    path("discard/", files.Discard.as_view(), name="discard"),
]
