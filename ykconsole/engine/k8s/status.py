"""A pod's status, and the times that can be read from it."""

from collections.abc import Iterator
from datetime import datetime

from ykconsole.engine.k8s.objects import PartialObject

OOM_KILLED = "OOMKilled"


class Termination(PartialObject):
    exit_code: int = 0
    reason: str = ""
    finished_at: datetime | None = None


class ContainerState(PartialObject):
    terminated: Termination | None = None


class ContainerStatus(PartialObject):
    state: ContainerState | None = None
    last_state: ContainerState | None = None


class PodCondition(PartialObject):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class PodStatus(PartialObject):
    phase: str = "Pending"
    reason: str = ""
    start_time: datetime | None = None
    conditions: tuple[PodCondition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

    def condition(self, name: str) -> PodCondition | None:
        """Return the condition of this type, if it is true."""
        for condition in self.conditions:
            if condition.type == name and condition.status == "True":
                return condition
        return None

    def scheduled_at(self) -> datetime | None:
        scheduled = self.condition("PodScheduled")
        return (scheduled and scheduled.last_transition_time) or self.start_time

    def terminations(self) -> list[Termination]:
        """Return how each stopped container ended. Sidecars come last, since they end when the others do."""
        statuses = (*self.container_statuses, *self.init_container_statuses)
        return [each.state.terminated for each in statuses if each.state and each.state.terminated]

    def finished_at(self, started_at: datetime) -> datetime | None:
        """Return when the last container stopped, or None if the status does not say.

        A container that was lost has no time, or one in 1970.
        """
        terminations = self.terminations()
        times = [each.finished_at for each in terminations if each.finished_at]
        still_running = any(not (each.state and each.state.terminated) for each in self.container_statuses)
        if len(times) < len(terminations) or (still_running and not any(t.exit_code for t in terminations)):
            return None
        return max((at for at in times if at >= started_at), default=None)

    def last_crash(self, since: datetime) -> Termination | None:
        """Return a failure, at or after this time, after which a container was restarted."""
        statuses = (*self.container_statuses, *self.init_container_statuses)
        ends = (each.last_state.terminated for each in statuses if each.last_state)
        return next(
            (end for end in ends if end and end.exit_code and end.finished_at and end.finished_at >= since),
            None,
        )

    def oom_kills(self) -> Iterator[datetime | None]:
        """Yield the time of each kill that the status shows. It keeps only a container's last two ends."""
        for container in (*self.container_statuses, *self.init_container_statuses):
            last, state = container.last_state, container.state
            ends = last and last.terminated, state and state.terminated
            yield from {each.finished_at for each in ends if each and each.reason == OOM_KILLED}
