from django.urls import path

from ykconsole.dashboard.api import views

urlpatterns = [path("status", views.StatusApiView.as_view(), name="status")]
