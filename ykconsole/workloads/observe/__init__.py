"""Keeping the mirror and the history up to date. Only the worker runs this."""
