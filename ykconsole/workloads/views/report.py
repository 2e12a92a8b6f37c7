"""The usage report."""

from datetime import date, timedelta
from functools import cached_property
from typing import Any

from django.http import HttpRequest
from django.utils import timezone

from ykconsole.accounts.roles import actor_of
from ykconsole.common import html
from ykconsole.common.errors import flatten_errors
from ykconsole.common.tables import Column
from ykconsole.common.views import TableView
from ykconsole.engine.problems import raise_on_errors
from ykconsole.workloads import charts, tables
from ykconsole.workloads.forms import UsageReportForm
from ykconsole.workloads.usage_report import ReportRow, UsageReport

MAX_COLUMNS, MAX_CSV_COLUMNS = 6, 100


class UsageReportView(TableView):
    template_name = "workloads/report.html"
    title = "Usage report"
    intro = "What YuniKorn's pods requested, times how long they held it. Days are in UTC."
    parent = ("workloads:usage", "Usage")
    empty_title = "No pod held resources on these days"
    empty_text = "Try other dates."

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        self.form = UsageReportForm(request.GET)
        if self.form.is_valid():
            return super().get(request, *args, **kwargs)
        if self.is_csv:
            raise_on_errors(flatten_errors(self.form.errors))
        return self.render_to_response({"view": self}, status=400)

    @cached_property
    def report(self) -> UsageReport:
        return self.form.report(actor_of(self.request))

    @cached_property
    def resources(self) -> list[str]:
        limit = MAX_CSV_COLUMNS if self.is_csv else MAX_COLUMNS
        return html.shown_resources((row.hours for row in self.report.rows), limit)

    @staticmethod
    def presets() -> list[tuple[str, str, str]]:
        today = timezone.now().date()
        last_month = today.replace(day=1) - timedelta(days=1)
        ranges: dict[str, date] = {"This month": today, "Last month": last_month}
        return [(label, last.replace(day=1).isoformat(), last.isoformat()) for label, last in ranges.items()]

    def get_rows(self) -> list[ReportRow]:
        return self.report.rows

    def get_columns(self) -> list[Column]:
        report = self.report
        unnamed = "No team" if report.by == "team" else "Not known"

        def name_cell(row: ReportRow) -> str:
            dates = {"from": report.first_day.isoformat(), "to": report.last_day.isoformat()}
            url = tables.page_url("report", by=report.by, name=row.name, **dates)
            return html.link(url, row.name) if row.name else unnamed

        return [
            Column(report.by.capitalize(), "name", name_cell, sort="name"),
            *map(_hours_column, self.resources),
            Column("Pods started", "waits.count", sort="pods", numeric=True),
            self._wait_column("Mean wait", "mean_seconds"),
            self._wait_column("Longest wait", "longest_seconds"),
        ]

    def _wait_column(self, label: str, name: str) -> Column:
        def seconds(row: ReportRow) -> float | None:
            return round(getattr(row.waits, name), 1) if row.waits.count else None

        label += " in seconds" if self.is_csv else ""
        return Column(label, seconds, lambda row: html.duration(seconds(row)), sort=name, numeric=True)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        drawn = [charts.draw_days(self.report, resource) for resource in self.resources]
        return super().get_context_data(charts=drawn, gaps=self.report.gaps, **kwargs)


def _hours_column(resource: str) -> Column:
    def hours(row: ReportRow) -> float:
        return row.hours.get(resource, 0)

    return Column(
        charts.hours_label(resource),
        hours,
        lambda row: charts.format_hours(hours(row)),
        f"hours.{resource}",
        True,
    )
