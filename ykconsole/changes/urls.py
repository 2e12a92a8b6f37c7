from django.urls import path

from ykconsole.changes.views import changes, impact, review, revisions, timetable

app_name = "changes"
urlpatterns = [
    path("changes/", changes.ChangeListView.as_view(), name="list"),
    path("changes/add/", changes.ChangeAddView.as_view(), name="add"),
    path("changes/approval/", changes.ApprovalSettingView.as_view(), name="approval"),
    path("changes/<int:pk>/title/", changes.ChangeTitleView.as_view(), name="title"),
    path("changes/<int:pk>/take-over/", changes.TakeOverView.as_view(), name="take-over"),
    path("changes/<int:pk>/approve/", changes.ApproveView.as_view(), name="approve"),
    path("changes/<int:pk>/resolve/", changes.ResolveView.as_view(), name="resolve"),
    path("timetable/", timetable.TimetableView.as_view(), name="timetable"),
    path("timetable/history/", timetable.HistoryView.as_view(), name="timetable-history"),
    path("timetable/add/<slug:kind>/", timetable.AdjustmentAddView.as_view(), name="adjustment-add"),
    path("timetable/<int:number>/end/", timetable.AdjustmentEndView.as_view(), name="adjustment-end"),
    path("review/", review.DraftReviewView.as_view(), name="review"),
    path("review/banner/", review.DraftBannerView.as_view(), name="draft-banner"),
    path("review/diff/", review.DraftDiffView.as_view(), name="draft-diff"),
    path("review/skip-guaranteed/", review.SkipGuaranteedView.as_view(), name="skip-guaranteed"),
    path("review/blacklist-critical/", review.BlacklistCriticalView.as_view(), name="blacklist-critical"),
    path("revisions/", revisions.RevisionListView.as_view(), name="revisions"),
    path("revisions/<int:number>/", revisions.RevisionDetailView.as_view(), name="revision"),
    path(
        "revisions/<int:number>/delivery/", revisions.RevisionDeliveryView.as_view(), name="revision-delivery"
    ),
    path("revisions/<int:number>/diff/", revisions.RevisionDiffView.as_view(), name="revision-diff"),
    path(
        "revisions/<int:number>/policy.yaml", revisions.RevisionDownloadView.as_view(), name="revision-file"
    ),
    path("revisions/<int:number>/rollback/", revisions.RollbackView.as_view(), name="rollback"),
    path("review/impact/", impact.ImpactSummaryView.as_view(), name="draft-impact"),
    path("review/impact/<slug:name>/", impact.ImpactListView.as_view(), name="draft-list"),
    path("revisions/<int:number>/impact/", impact.ImpactSummaryView.as_view(), name="rollback-impact"),
    path("revisions/<int:number>/impact/<slug:name>/", impact.ImpactListView.as_view(), name="rollback-list"),
]
