"""Genome scans: sources of genotypes, samples joined to traits, and blocks turned into rows."""
