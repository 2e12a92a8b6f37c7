from django.urls import path

from ykconsole.delivery.api import views

urlpatterns = [
    path("status/revisions", views.RevisionStateListApiView.as_view(), name="revision-states"),
    path("drift", views.DriftApiView.as_view(), name="drift"),
    path("adopt", views.AdoptClusterApiView.as_view(), name="adopt-cluster"),
]
