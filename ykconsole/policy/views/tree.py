"""Selects the lines of the queue tree to show. Their number is limited, whatever the size of the tree."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize

from ykconsole.common import html
from ykconsole.engine.queues.amounts import VCORE, format_amount
from ykconsole.engine.queues.capacity import QueueCapacity, capacities
from ykconsole.policy.draft import findings_by_row, read_draft
from ykconsole.policy.models import Finding, Partition, Queue
from ykconsole.policy.views.base import problem_badge

TREE_PAGE_SIZE = 50  # children or matches shown at a time
MAX_INITIAL_LINES = 60  # branches start open while the page has at most this many lines
MAX_INDENT = 12

NO_CAPACITY = QueueCapacity({}, {}, {}, {}, {})
MAIN_RESOURCE_FORMATTERS = {VCORE: html.cpu, "memory": html.memory}


class LoadMoreLine(NamedTuple):
    """The line that loads the next page of a queue's children, or of matches."""

    parent: int
    depth: int
    offset: int
    remaining: int


class VisibleQueue(NamedTuple):
    """A queue that is selected for display, before its row is loaded."""

    pk: int
    depth: int
    open: bool = False


@dataclass
class QueueLine:
    """One queue in the tree, with the values that its table row shows."""

    queue: Queue
    depth: int
    open: bool
    children: int
    capacity: QueueCapacity
    badge: str

    @property
    def indents(self) -> range:
        return range(min(self.depth, MAX_INDENT))

    @property
    def is_parent(self) -> bool:
        return bool(self.children or self.queue.part.parent or not self.queue.parent_id)

    def bounds(self) -> list[dict[str, Any]]:
        return [self._bound(name) for name in MAIN_RESOURCE_FORMATTERS]

    def other_resources(self) -> list[dict[str, Any]]:
        names = self.capacity.guaranteed.keys() | self.capacity.effective_max.keys()
        return [self._bound(name) for name in sorted(names - MAIN_RESOURCE_FORMATTERS.keys())]

    def _bound(self, name: str) -> dict[str, Any]:
        """Return the guarantee and the effective maximum of one resource."""
        capacity = self.capacity
        guaranteed, maximum = capacity.guaranteed.get(name), capacity.effective_max.get(name)
        labels = {
            "guaranteed": html.amount(name, guaranteed) if guaranteed is not None else "",
            "max": html.amount(name, maximum) if maximum is not None else "",
        }
        label = f"{labels['guaranteed'] or 'Nothing'} guaranteed of at most {labels['max']}"
        bar = html.bar(guaranteed or 0, maximum, label=label, tone="primary") if maximum else ""
        return labels | {"name": name, "bar": bar, "inherited": maximum != capacity.max.get(name)}

    def other_bounds(self) -> list[str]:
        bounds, part = [], self.queue.part
        if part.maxapplications:
            bounds.append(f"{part.maxapplications:,} running")
        if part.limits:
            bounds.append(f"{len(part.limits)} limit{pluralize(len(part.limits))}")
        return bounds

    def unallocated(self) -> list[dict[str, Any]]:
        return _unallocated(self.capacity) if self.is_parent else []


def _unallocated(capacity: QueueCapacity) -> list[dict[str, Any]]:
    """Return how much of each resource the queue can still guarantee to its children."""
    shares = []
    for name, amount in sorted(capacity.left.items(), key=lambda item: item[0] != VCORE):
        format_value = MAIN_RESOURCE_FORMATTERS.get(
            name, lambda size, name=name: f"{format_amount(name, size)} {name}"
        )
        allocated = capacity.given.get(name, 0)
        text = (
            f"{format_value(abs(amount))} too much"
            if amount < 0
            else format_value(amount)
            if amount
            else f"no {name}"
        )
        bar = html.bar(allocated, allocated + amount, label=f"{format_value(allocated)} given to children")
        shares.append({"text": text, "over": amount < 0, "bar": bar})
    return shares


class QueueTreeTable:
    def __init__(self, partition: Partition, findings: list[Finding]) -> None:
        self.skipped = 0  # children before the first one shown
        self.queues = Queue.objects.filter(partition=partition)
        self.findings_by_queue = findings_by_row(Queue, findings)
        config = read_draft().scheduler
        parts = config.partitions[partition.position :] if config else ()
        self.capacities = capacities(parts[0]) if parts else {}

    @cached_property
    def parents(self) -> dict[int, int | None]:
        return dict(self.queues.values_list("pk", "parent"))

    @cached_property
    def children(self) -> dict[int | None, list[int]]:
        children = defaultdict(list)
        for pk, parent in self.parents.items():
            children[parent].append(pk)
        return children

    @property
    def size(self) -> int:
        return len(self.parents)

    def unallocated(self, queue: Queue) -> list[dict[str, Any]]:
        return _unallocated(self.capacities.get(queue.path.lower(), NO_CAPACITY))

    def initial_lines(self, top: int, selected: int) -> list[Any]:
        """Return the lines for a newly opened page, starting at `top` or the root.

        If the queue `selected` would not be among them, they start at its parent instead.
        """
        tops = [top] if top in self.parents else self.children[None]
        nodes = [node for pk in tops for node in self._branch(pk, 0, self._initially_open(pk))]
        parent = self.parents.get(selected)
        if parent and not any(isinstance(node, VisibleQueue) and node.pk == selected for node in nodes):
            offset = self.children[parent].index(selected) // TREE_PAGE_SIZE * TREE_PAGE_SIZE
            nodes = [VisibleQueue(parent, 0, open=True), *self._page(parent, 1, offset, set())]
            self.skipped = offset
        return self._lines(nodes)

    def child_lines(self, parent: int, depth: int, offset: int) -> list[Any]:
        return self._lines(list(self._page(parent, depth, offset, set())))

    def search(self, text: str, offset: int = 0) -> list[Any]:
        matches = list(self.queues.filter(path__icontains=text).order_by("path").values_list("pk", flat=True))
        nodes: list[VisibleQueue | LoadMoreLine] = [
            VisibleQueue(pk, 0) for pk in matches[offset : offset + TREE_PAGE_SIZE]
        ]
        if (remaining := len(matches) - offset - TREE_PAGE_SIZE) > 0:
            nodes.append(LoadMoreLine(0, 0, offset + TREE_PAGE_SIZE, remaining))
        return self._lines(nodes)

    def _initially_open(self, top: int) -> set[int]:
        opened, lines, pending = set(), 1, deque([top])
        while pending:
            pk = pending.popleft()
            page = self.children[pk][:TREE_PAGE_SIZE]
            if page and lines + len(page) <= MAX_INITIAL_LINES:
                opened.add(pk)
                lines += len(page)
                pending += page
        return opened

    def _branch(self, pk: int, depth: int, opened: set[int]) -> Iterator[VisibleQueue | LoadMoreLine]:
        yield VisibleQueue(pk, depth, pk in opened)
        if pk in opened:
            yield from self._page(pk, depth + 1, 0, opened)

    def _page(
        self, parent: int, depth: int, offset: int, opened: set[int]
    ) -> Iterator[VisibleQueue | LoadMoreLine]:
        children = self.children[parent]
        for pk in children[offset : offset + TREE_PAGE_SIZE]:
            yield from self._branch(pk, depth, opened)
        if (remaining := len(children) - offset - TREE_PAGE_SIZE) > 0:
            yield LoadMoreLine(parent, depth, offset + TREE_PAGE_SIZE, remaining)

    def _lines(self, nodes: list[VisibleQueue | LoadMoreLine]) -> list[Any]:
        rows = self.queues.in_bulk([node.pk for node in nodes if isinstance(node, VisibleQueue)])
        lines: list[QueueLine | LoadMoreLine] = []
        for node in nodes:
            if isinstance(node, LoadMoreLine):
                lines.append(node)
            elif row := rows.get(node.pk):  # unless somebody has just deleted it
                capacity = self.capacities.get(row.path.lower(), NO_CAPACITY)
                badge = problem_badge(self.findings_by_queue.get(row.pk, ()))
                lines.append(
                    QueueLine(row, node.depth, node.open, len(self.children[row.pk]), capacity, badge)
                )
        return lines
