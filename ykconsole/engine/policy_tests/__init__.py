"""Policy tests: cases of a workload, a caller and what should happen to it. They need no cluster."""
