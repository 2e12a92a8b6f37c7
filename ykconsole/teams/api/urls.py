from django.urls import path

from ykconsole.teams.api import views

urlpatterns = [path("teams", views.TeamListApiView.as_view(), name="teams")]
