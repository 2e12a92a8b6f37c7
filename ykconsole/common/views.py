"""Generic views that the apps build their list pages and form pages on."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.forms import BaseForm, Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.generic import FormView, TemplateView

from ykconsole.common.csv_export import ROWS_PER_CHUNK, csv_response
from ykconsole.common.errors import RequestRefused, flatten_errors
from ykconsole.common.forms import add_problems
from ykconsole.common.search import filter_by_text
from ykconsole.common.tables import Column
from ykconsole.engine.problems import Invalid, raise_on_errors

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


@dataclass(frozen=True)
class Action:
    """A button beside the page's title, shown to those who have the role."""

    label: str
    url: "StrOrPromise"
    icon: str = "plus"
    role: str = "editor"
    primary: bool = True


class TableView(TemplateView):
    """A list page for a queryset or a list, with search, filters, sorting, paging, live refresh and CSV."""

    template_name = "common/list.html"
    title = ""
    intro = ""
    columns: Sequence[Column] = ()
    csv_columns: Sequence[Column] = ()  # only in the CSV export, after the others
    actions: Sequence[Action] = ()
    search_fields: Sequence[str] = ()  # fields of a queryset, or attributes of a list's rows
    filterset_class: Any = None  # django-filter's, for a queryset
    empty_title = "Nothing here yet"
    empty_text = ""  # tells the user what to do next
    refresh_seconds = 0
    page_size = 50
    max_counted = 0  # for a very large table: the page says "more than" beyond this

    @property
    def is_csv(self) -> bool:
        return self.request.GET.get("format") == "csv"

    def get_rows(self) -> Any:
        """Return a queryset or a list, in its default order."""
        raise NotImplementedError

    def get_columns(self) -> Sequence[Column]:
        return self.columns

    def get_csv_columns(self) -> Sequence[Column]:
        return self.csv_columns

    def prepare(self, rows: list[Any]) -> None:
        """Fetch what the cells of these rows need, in one query. It is called for each page of rows."""

    def search(self, rows: Any, text: str) -> Any:
        if isinstance(rows, QuerySet):
            return filter_by_text(rows, self.search_fields, text)
        # Join each row's fields with NUL characters, so that a match cannot span two fields.
        fields, template = (
            operator.attrgetter(*self.search_fields),
            "\0".join(["%s"] * len(self.search_fields)),
        )
        text = text.lower()
        return [row for row in rows if text in (template % fields(row)).lower()]

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        columns, rows, filters = self.get_columns(), self.get_rows(), None
        if self.filterset_class:
            filterset = self.filterset_class(request.GET, rows, request=request)
            nothing = [] if isinstance(rows, list) else rows.none()
            filters, rows = filterset.form, filterset.qs if filterset.is_valid() else nothing
        text = request.GET.get("q", "").strip() if self.search_fields else ""
        if text:
            rows = self.search(rows, text)
        sort = request.GET.get("sort", "")
        rows = _sort_rows(rows, columns, sort)
        if self.is_csv:
            raise_on_errors(flatten_errors(filters.errors) if filters else ())
            csv_columns = [column for column in (*columns, *self.get_csv_columns()) if column.value]
            table = ([column.value_of(row) for column in csv_columns] for row in self._iter_prepared(rows))
            return csv_response(self.title, [column.label for column in csv_columns], table)
        page, is_count_complete = self._page(rows)
        self.prepare(page_rows := list(page))
        context = self.get_context_data(
            page=page,
            is_count_complete=is_count_complete,
            rows=[[(column.render(row), column.numeric) for column in columns] for row in page_rows],
            headers=[_header(column, sort) for column in columns],
            filters=filters,
            filtered=bool(text or (filters and filters.has_changed())),
            preserved_parameters=[
                (name, value)
                for name, value in request.GET.items()
                if name not in ("q", "page", *(filters.fields if filters else ()))
            ],
        )
        return self.render_to_response(context)

    def _page(self, rows: Any) -> tuple[Any, bool]:
        paginator, number = Paginator(rows, self.page_size), self.request.GET.get("page", "")
        if not self.max_counted:
            return paginator.get_page(number), True
        # Counting one page further keeps every page reachable.
        reached = int(number) if number.isascii() and number.isdecimal() and len(number) < 8 else 1
        limit = max(self.max_counted, (reached + 1) * self.page_size)
        count = rows.order_by()[: limit + 1].count() if isinstance(rows, QuerySet) else rows.count(limit + 1)
        vars(paginator)["count"] = min(count, limit)
        return paginator.get_page(number), count <= limit

    def _iter_prepared(self, rows: Any) -> Iterator[Any]:
        source = rows.iterator(ROWS_PER_CHUNK) if isinstance(rows, QuerySet) else iter(rows)
        while chunk := list(itertools.islice(source, ROWS_PER_CHUNK)):
            self.prepare(chunk)
            yield from chunk

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        if self.request.headers.get("HX-Target") == "results":
            return render(self.request, "common/results.html", context)
        return super().render_to_response(context, **kwargs)


def _sort_rows(rows: Any, columns: Sequence[Column], sort: str) -> Any:
    column = next(
        (column for column in columns if column.sort and column.sort == sort.removeprefix("-")), None
    )
    if column is None:
        return rows
    descending = sort.startswith("-")
    if hasattr(rows, "order_by"):
        # The primary key breaks ties, so that no row appears on two pages.
        return rows.order_by(sort, "-pk" if descending else "pk")
    value_of = column.value_of
    with_value = sorted([row for row in rows if value_of(row) is not None], key=value_of, reverse=descending)
    without_value = [row for row in rows if value_of(row) is None] if len(with_value) < len(rows) else []
    return without_value + with_value if descending else with_value + without_value


def _header(column: Column, sort: str) -> dict[str, Any]:
    order = {column.sort: "ascending", f"-{column.sort}": "descending"}.get(sort) if column.sort else None
    return {
        "column": column,
        "order": order,
        "next": f"-{column.sort}" if order == "ascending" else column.sort,
    }


class SaveFormView(FormView):  # type: ignore[type-arg]
    """A form page that shows errors from `save`. With no `form_class`, it only asks for confirmation."""

    http_method_names = ["get", "head", "post"]
    template_name = "common/form.html"
    form_class: Any = Form
    title = ""
    intro = ""
    submit_label = "Save"
    dangerous = False

    def save(self, form: Any) -> str | HttpResponse:
        """Make the change. Return a message to show at `success_url`, or a response."""
        raise NotImplementedError

    def form_valid(self, form: BaseForm) -> HttpResponse:
        try:
            result = self.save(form)
        except Invalid as error:
            add_problems(form, error.problems)
        except (RequestRefused, PermissionDenied) as error:
            form.add_error(None, str(error))
        else:
            if not isinstance(result, str):
                return result
            messages.success(self.request, result)
            return redirect(self.get_success_url())
        return self.form_invalid(form)
