"""The impact of the draft or of a rollback: the summary, and the list for each of its counts."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest
from django.urls import reverse
from django.views.generic import TemplateView

from ykconsole.changes.impact import cached_preview, preview, requested_candidate
from ykconsole.changes.impact_lists import IMPACT_LISTS
from ykconsole.common.concurrency import wait_for_turn
from ykconsole.common.tables import Column
from ykconsole.common.views import TableView
from ykconsole.engine.forecast.impact.report import Totals
from ykconsole.engine.problems import Invalid
from ykconsole.policy.draft import requested_draft

ROWS_SHOWN, FINDINGS_SHOWN = 8, 3


class ImpactSummaryView(TemplateView):
    """The impact summary. It loads as a fragment, so that the page is usable during the replay."""

    template_name = "changes/impact.html"
    costly_methods = {"GET"}

    def get_context_data(self, number: int | None = None, **_: Any) -> dict[str, Any]:
        try:
            candidate, adopted = requested_candidate(self.request, number)
            result = preview(candidate, adopted=adopted)
        except Invalid as error:
            return {"error": str(error)}
        impact = result.impact
        query = {"replay": result.id} | {
            key: self.request.GET[key] for key in {"change"} & self.request.GET.keys()
        }
        urls = {name: _list_url(name, number, query) for name in IMPACT_LISTS}
        counts = [
            (listing, len(listing.rows(impact)), urls[name])
            for name, listing in IMPACT_LISTS.items()
            if listing.label
        ]
        lost_guaranteed = Counter(
            c.override for c in impact.qos if c.before.qos == "Guaranteed" and c.override
        )
        return {
            "preview": result,
            "impact": impact,
            "total": impact.total,
            "urls": urls,
            "counts": counts,
            "has_no_effect": not any(count for listing, count, _ in counts if listing.name != "audited"),
            "findings": [
                (listing, listing.lines(rows, FINDINGS_SHOWN), len(rows), urls[name])
                for tone in ("danger", "warning")
                for name, listing in IMPACT_LISTS.items()
                if listing.tone == tone
                and (listing.line or listing.summary)
                and (rows := listing.rows(impact))
            ],
            "lost_guaranteed": lost_guaranteed.most_common(FINDINGS_SHOWN),
            "tables": [_table("namespace", impact.namespaces, urls), _table("queue", impact.queues, urls)],
            "editable": number is None and (draft := requested_draft(self.request)).is_own and draft,
        }


def _list_url(name: str, number: int | None, query: dict[str, Any]) -> str:
    route, args = (
        ("changes:draft-list", [name]) if number is None else ("changes:rollback-list", [str(number), name])
    )
    return f"{reverse(route, args=args)}?{urlencode(query)}"


def _table(kind: str, rows: Sequence[Totals], urls: dict[str, str]) -> dict[str, Any]:
    changed = [row for row in rows if row.changed]
    return {"kind": kind, "rows": changed[:ROWS_SHOWN], "changed": len(changed), "url": urls[f"{kind}s"]}


class ImpactListView(TableView):
    template_name = "changes/impact_list.html"
    empty_title = "None"
    empty_text = "The change has no effect of this kind."

    def get(self, request: HttpRequest, name: str, number: int | None = None) -> Any:
        if name not in IMPACT_LISTS:
            raise Http404
        self.listing, self.number = IMPACT_LISTS[name], number
        self.title, self.intro, self.search_fields = (
            self.listing.title,
            self.listing.intro,
            self.listing.search_fields,
        )
        # Searching, sorting and paging reuse the replay, so they need not wait for anybody's preview.
        (candidate, adopted), replay_id = (
            requested_candidate(request, number),
            request.GET.get("replay", "")[:32],
        )
        if not (found := cached_preview(candidate, replay_id)) and (refusal := wait_for_turn(request)):
            return refusal
        self.preview = found or preview(candidate, replay_id, adopted)
        self.active_filters = [
            (key, request.GET[key]) for key in self.listing.filters if request.GET.get(key)
        ]
        return super().get(request)

    def get_columns(self) -> Sequence[Column]:
        return self.listing.columns_for(self.preview.impact, self.request.GET.get("format") == "csv")

    def get_rows(self) -> list[Any]:
        return self.listing.rows(self.preview.impact, self.request.GET)

    def prepare(self, rows: list[Any]) -> None:
        if self.listing.name == "clamps":
            self.preview.impact.explain_clamps(rows)
