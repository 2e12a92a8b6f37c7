from django.urls import URLPattern

app_name = "preview"
urlpatterns: list[URLPattern] = []
