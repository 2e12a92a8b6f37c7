"""Real use from Prometheus, the advice that it supports, and the harm that overrides do."""
