"""The impact of a draft, as a team may see it."""

from collections.abc import Iterable

from msgspec import Struct

from ykconsole.changes.impact import preview
from ykconsole.engine.forecast.impact.report import Verdict
from ykconsole.policy.draft import Draft

MAX_NAMES = 20


class Effect(Struct):
    """`count` is of the caller's own, and `names` has the first of them. `others` counts the rest."""

    title: str
    count: int
    names: list[str]
    others: int


class TeamImpact(Struct):
    """`unchecked` counts what the forecast has no answer for. An editor's impact lists it."""

    verdict: Verdict
    unchecked: int
    effects: dict[str, Effect]


def team_impact(draft: Draft) -> TeamImpact:
    def effect(title: str, rows: Iterable[tuple[str, str]]) -> Effect:
        found = list(rows)
        own = [f"{space}/{name}".rstrip("/") for space, name in found if draft.actor.sees_namespace(space)]
        return Effect(title, len(own), own[:MAX_NAMES], len(found) - len(own))

    result = preview(draft.valid_policy())
    impact = result.impact
    effects = {
        "kills": effect("Pods that are killed", ((p.namespace, p.name) for p in impact.kills)),
        "blocked": effect("Pods that would not run again", ((p.namespace, p.name) for p in impact.blocked)),
        "starts": effect("Waiting pods that would start", ((p.namespace, p.name) for p in impact.starts)),
        "resized": effect("Pods that get other resources", ((p.namespace, p.name) for p in impact.resized)),
        "moves": effect("Applications that move", ((a.namespace, a.application) for a in impact.moves)),
        "rejections": effect(
            "Applications that are rejected", ((a.namespace, a.application) for a in impact.rejections)
        ),
        "gangs": effect(
            "Gangs that may break", ((g.namespace, g.application) for g in impact.gangs if g.breaks)
        ),
        "autoscalers": effect("Autoscalers that shift", ((a.namespace, a.name) for a in impact.autoscalers)),
        "closed": effect("Namespaces with no queue", ((each.namespace, "") for each in impact.closed)),
        "quotas": effect("Namespaces above a quota", ((each.namespace, "") for each in impact.quotas)),
    }
    shrinking = [risk.queue for risk in impact.risks if risk.risk == "shrinks"]
    own = list(filter(draft.actor.sees_queue, shrinking))
    effects["shrinks"] = Effect(
        "Queues above their new maximum", len(own), own[:MAX_NAMES], len(shrinking) - len(own)
    )
    return TeamImpact(
        impact.verdict if result.mirror.connected else "unknown", len(impact.unchecked), effects
    )
