from django.urls import path

from ykconsole.advice.api import views

urlpatterns = [
    path("advice", views.AdviceApiView.as_view(), name="advice"),
    path("advice/try", views.TryAdviceApiView.as_view(), name="advice-try"),
    path("usage/real", views.RealUseApiView.as_view(), name="real-use"),
    path("usage/prometheus", views.PrometheusApiView.as_view(), name="prometheus"),
    path("usage/harm", views.HarmApiView.as_view(), name="harm"),
]
