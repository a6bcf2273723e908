"""Many columns, pairs of columns or groups of rows at once."""
