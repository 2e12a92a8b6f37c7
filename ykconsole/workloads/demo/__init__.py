"""Sample data: a small cluster that is made up, and then put through the real engine."""

from ykconsole.workloads.demo.cluster import sample_policy
from ykconsole.workloads.demo.seeding import seed

__all__ = ["sample_policy", "seed"]
