"""The measures of dependence, and of differences between distributions."""
