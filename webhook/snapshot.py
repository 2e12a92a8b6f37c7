"""One revision, compiled for the cluster as it stands."""

from ykconsole.engine.objects import Namespace
from ykconsole.engine.published import Published
from ykconsole.engine.scope import Rules, Scope
from ykconsole.engine.site import Site

# Deleted namespaces leave their scopes behind. Twice Kubernetes' own limit on namespaces.
MAX_SCOPES = 20_000


class Snapshot:
    """Replaced as a whole, so a review never sees half of a change. Revision 0: nothing is published."""

    def __init__(self, published: Published, site: Site, no_preemption: frozenset[str]) -> None:
        self.published, self.site, self.no_preemption = published, site, no_preemption
        self.rules = Rules(published.policy, published.revision, site, no_preemption)
        self._scopes: dict[str, Scope] = {}

    def scope(self, namespace: Namespace) -> Scope:
        found = self._scopes.get(namespace.name)
        if found is None or found.namespace is not namespace:
            if len(self._scopes) >= MAX_SCOPES:
                self._scopes.clear()
            found = self._scopes[namespace.name] = self.rules.scope(namespace)
        return found
