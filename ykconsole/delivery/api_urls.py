from django.urls import path

from ykconsole.delivery import api

urlpatterns = [
    path("status", api.StatusView.as_view(), name="status"),
    path("status/revisions", api.DeliveriesView.as_view(), name="revision-states"),
    path("drift", api.DriftView.as_view(), name="drift"),
    path("adopt", api.AdoptClusterView.as_view(), name="adopt-cluster"),
]
