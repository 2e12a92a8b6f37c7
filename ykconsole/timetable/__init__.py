"""Adjustments, and the record of which schedules and adjustments were in force when."""
