from django.urls import path

from ykconsole.explain.api import views

urlpatterns = [
    path("explain", views.ExplainApiView.as_view(), name="explain"),
    path("explain/case", views.CaseApiView.as_view(), name="explain-case"),
]
