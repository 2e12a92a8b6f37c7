from django.urls import path

from ykconsole.advice import views

app_name = "advice"
urlpatterns = [
    path("usage/advice/", views.AdviceView.as_view(), name="advice"),
    path("usage/advice/try/", views.TryAdviceView.as_view(), name="try"),
    path("usage/real/", views.RealUseView.as_view(), name="use"),
    path("usage/harm/", views.HarmView.as_view(), name="harm"),
]
