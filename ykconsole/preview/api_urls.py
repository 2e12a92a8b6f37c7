from django.urls import path

from ykconsole.preview import api

urlpatterns = [
    path("explain", api.Explain.as_view(), name="explain"),
    path("draft/impact", api.DraftImpact.as_view(), name="draft-impact"),
    path("draft/impact/<slug:name>", api.DraftImpactList.as_view(), name="draft-impact-list"),
    path("revisions/<int:number>/impact", api.RollbackImpact.as_view(), name="rollback-impact"),
    path(
        "revisions/<int:number>/impact/<slug:name>",
        api.RollbackImpactList.as_view(),
        name="rollback-impact-list",
    ),
    path("policy/impact", api.FileImpact.as_view(), name="file-impact"),
    path("policy/impact/<slug:name>", api.FileImpactList.as_view(), name="file-impact-list"),
]
