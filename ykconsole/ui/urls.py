from django.urls import path

from ykconsole.ui.views import dashboard, history, namespaces, review

app_name = "ui"
urlpatterns = [
    path("", dashboard.Dashboard.as_view(), name="dashboard"),
    path("namespaces/", namespaces.Namespaces.as_view(), name="namespaces"),
    path("namespaces/<str:name>/", namespaces.OneNamespace.as_view(), name="namespace"),
    path("review/", review.Review.as_view(), name="review"),
    path("review/banner/", review.DraftBanner.as_view(), name="draft-banner"),
    path("review/diff/", review.DraftDiff.as_view(), name="draft-diff"),
    path("review/skip-guaranteed/", review.SkipGuaranteed.as_view(), name="skip-guaranteed"),
    path("revisions/", history.Revisions.as_view(), name="revisions"),
    path("revisions/<int:number>/", history.OneRevision.as_view(), name="revision"),
    path("revisions/<int:number>/delivery/", history.RevisionDelivery.as_view(), name="revision-delivery"),
    path("revisions/<int:number>/diff/", history.RevisionDiff.as_view(), name="revision-diff"),
    path("revisions/<int:number>/policy.yaml", history.RevisionFile.as_view(), name="revision-file"),
    path("revisions/<int:number>/rollback/", history.Rollback.as_view(), name="rollback"),
]
