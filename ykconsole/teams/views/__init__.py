"""The pages for teams."""
