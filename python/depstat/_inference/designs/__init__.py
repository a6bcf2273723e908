"""A study's design: its strata, confounders, clusters and order in time."""
