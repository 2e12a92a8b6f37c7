"""Real use: its daily summaries, and the percentages that they support."""
