"""Finds the placement rules that can apply to a user, so that a rule for each team costs no time."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from ykconsole.engine.queues.filters import is_pattern
from ykconsole.engine.queues.model import PlacementRuleConfig
from ykconsole.engine.queues.rules import CompiledRule


class RuleIndex:
    """`rules` are the compiled `configured` ones, and then those that the scheduler adds."""

    def __init__(self, configured: Sequence[PlacementRuleConfig], rules: Sequence[CompiledRule]) -> None:
        self._rules = rules
        self._for_anybody: list[int] = []
        self._by_name: dict[str, list[int]] = defaultdict(list)  # of a user or a group
        for position, rule in zip_longest(range(len(rules)), configured):
            only = rule.filter if rule and rule.filter and rule.filter.type != "deny" else None
            if (
                only
                and (only.users or only.groups)
                and not (is_pattern(only.users) or is_pattern(only.groups))
            ):
                for name in (*only.users, *only.groups):
                    self._by_name[name].append(position)
            else:
                self._for_anybody.append(position)

    def rules_for(self, user: str, groups: tuple[str, ...]) -> Sequence[CompiledRule]:
        """Return the rules in order, without those whose filter lists only others."""
        if not self._by_name:
            return self._rules
        named = {position for name in (user, *groups) for position in self._by_name.get(name, ())}
        return [self._rules[position] for position in sorted((*named, *self._for_anybody))]
