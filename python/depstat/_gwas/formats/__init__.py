"""Sources of genotypes, with a module for each format."""
