from django.urls import path

from ykconsole.teams.views import editing, review, teams

app_name = "teams"
urlpatterns = [
    path("teams/", teams.TeamListView.as_view(), name="list"),
    # No team has an underscore in its name.
    path("teams/on_board/", editing.OnboardingView.as_view(), name="onboard"),
    path("teams/add_one/", editing.TeamEditView.as_view(), name="add"),
    path("teams/<slug:name>/", teams.TeamDetailView.as_view(), name="team"),
    path("teams/<slug:name>/start/", teams.GettingStartedView.as_view(), name="start"),
    path("teams/<slug:name>/edit/", editing.TeamEditView.as_view(), name="edit"),
    path("teams/<slug:name>/delete/", editing.TeamDeleteView.as_view(), name="delete"),
    path("team-change/", review.TeamReviewView.as_view(), name="review"),
    path("team-change/impact/", review.TeamImpactView.as_view(), name="impact"),
    path("team-change/discard/", review.TeamDiscardView.as_view(), name="discard"),
]
