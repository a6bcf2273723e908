"""From whatever a user passes to aligned samples and tables."""
