from django.urls import path
from rest_framework.routers import SimpleRouter

from ykconsole.changes.api.views import adjustments, changes, comparison, impact, published, revisions

router = SimpleRouter(trailing_slash=False)
router.register("changes", changes.ChangeViewSet, "change")
router.register("revisions", revisions.RevisionViewSet, "revision")

urlpatterns = [
    path("adjustments", adjustments.AdjustmentListApiView.as_view(), name="adjustments"),
    path("adjustments/impact", adjustments.AdjustmentImpactApiView.as_view(), name="adjustment-impact"),
    path("adjustments/<int:id>", adjustments.AdjustmentApiView.as_view(), name="adjustment"),
    path("policy/effective", adjustments.EffectivePolicyApiView.as_view(), name="effective-policy"),
    path("approval", changes.ApprovalApiView.as_view(), name="approval"),
    path("policy", published.PublishedPolicyApiView.as_view(), name="policy"),
    path("draft/impact", impact.DraftImpactApiView.as_view(), name="draft-impact"),
    path("draft/impact/<slug:name>", impact.DraftImpactListApiView.as_view(), name="draft-impact-list"),
    path("revisions/<int:number>/impact", impact.RollbackImpactApiView.as_view(), name="rollback-impact"),
    path(
        "revisions/<int:number>/impact/<slug:name>",
        impact.RollbackImpactListApiView.as_view(),
        name="rollback-impact-list",
    ),
    path("policy/diff", comparison.FileComparisonApiView.as_view(), name="file-diff"),
    path("policy/impact", impact.FileImpactApiView.as_view(), name="file-impact"),
    path("policy/impact/<slug:name>", impact.FileImpactListApiView.as_view(), name="file-impact-list"),
    *router.urls,
]
