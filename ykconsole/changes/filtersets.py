"""Filters for the lists of changes and revisions."""

from django_filters import CharFilter, FilterSet

from ykconsole.common.search import search_filter


class ChangeFilterSet(FilterSet):  # type: ignore[misc]
    q = search_filter("title", "summary")
    author = CharFilter()


class RevisionFilterSet(FilterSet):  # type: ignore[misc]
    q = search_filter("message")
    author = CharFilter()
    digest = CharFilter()
