from django.urls import path

from ykconsole.delivery import views

app_name = "delivery"
urlpatterns = [
    path("delivery/", views.StatusPage.as_view(), name="status"),
    path("delivery/drift/<slug:target>/", views.DriftPage.as_view(), name="drift"),
    path("delivery/adopt/", views.AdoptClusterPage.as_view(), name="adopt-cluster"),
]
