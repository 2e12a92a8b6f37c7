"""The REST API for real use, advice and harm."""
