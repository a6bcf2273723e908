"""Genome scans: sources of genotypes, samples joined to traits, and blocks turned into rows."""

from .api import gwas
from .result import GwasResult

__all__ = ["GwasResult", "gwas"]
