"""Teams: their pages, onboarding, and the review of a lead's change."""
