"""Everything that one replay finds, and its verdict."""

from collections.abc import Iterable

from msgspec import Struct, field

from ykconsole.engine.admission.overrides.resizer import Resizer
from ykconsole.engine.forecast.impact.report import (
    ApplicationChange,
    AuditTotals,
    AutoscalerShift,
    CaughtGang,
    ClosedNamespace,
    Kill,
    PodChange,
    PodOutcome,
    QueueRisk,
    QuotaRefusal,
    RoutingChange,
    Totals,
    Verdict,
)
from ykconsole.engine.forecast.impact.sizing import clamp_reasons


class Impact(Struct):
    total: Totals = field(default_factory=Totals)
    applications: int = 0
    replayed_pods: int = 0  # the others are out of the change's reach, and count as they are
    namespaces: list[Totals] = []  # the largest change first, as with queues
    queues: list[Totals] = []
    kills: list[Kill] = []
    blocked: list[PodOutcome] = []
    starts: list[PodOutcome] = []
    resized: list[PodChange] = []
    qos: list[PodChange] = []
    clamps: list[PodChange] = []
    audited: list[PodChange] = []
    audits: list[AuditTotals] = []
    quotas: list[QuotaRefusal] = []
    gangs: list[CaughtGang] = []
    autoscalers: list[AutoscalerShift] = []
    vpa: list[PodChange] = []
    routing: list[RoutingChange] = []
    moves: list[ApplicationChange] = []
    rejections: list[ApplicationChange] = []
    closed: list[ClosedNamespace] = []
    risks: list[QueueRisk] = []
    unchecked: list[str] = []
    notes: list[str] = []
    later_harm: list[str] = []  # at a later switch; these are among the notes too
    needs_consent: bool = False
    clamped: dict[str, tuple[str, Resizer]] = {}  # by pod uid: its submitted spec and its resizer
    # Where a team is given only its part: the rows of each list that are left out, and the whole's harm.
    others: dict[str, int] = {}
    is_harmful_as_a_whole: bool = False

    @property
    def broken_gangs(self) -> int:
        return sum(gang.breaks for gang in self.gangs)

    @property
    def verdict(self) -> Verdict:
        shrinks = any(risk.risk == "shrinks" for risk in self.risks)
        if (
            self.kills
            or self.blocked
            or self.rejections
            or self.closed
            or self.quotas
            or shrinks
            or self.later_harm
        ):
            return "harmful"
        if self.broken_gangs or self.is_harmful_as_a_whole:
            return "harmful"
        return "unknown" if self.unchecked else "safe"

    def explain_clamps(self, changes: Iterable[PodChange]) -> None:
        """Fill in `reasons` for these rows.

        Finding reasons takes longer than the rest of a replay, so it is done only for the rows that are
        shown.
        """
        for change in changes:
            change.reasons = clamp_reasons(*self.clamped[change.uid])
