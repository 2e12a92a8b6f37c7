from django.urls import path

from ykconsole.preview.views import explain, impact, patterns

app_name = "preview"
urlpatterns = [
    path("explain/", explain.ExplainPage.as_view(), name="explain"),
    path("pattern-matches/", patterns.PatternMatches.as_view(), name="pattern-matches"),
    path("review/impact/", impact.Summary.as_view(), name="draft-impact"),
    path("review/impact/<slug:name>/", impact.List.as_view(), name="draft-list"),
    path("revisions/<int:number>/impact/", impact.Summary.as_view(), name="rollback-impact"),
    path("revisions/<int:number>/impact/<slug:name>/", impact.List.as_view(), name="rollback-list"),
]
