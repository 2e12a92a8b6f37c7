"""The REST API for the state of the whole installation."""
