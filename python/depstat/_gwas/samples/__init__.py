"""Traits, strata, sexes and covariates, in the order of the genotyped samples."""
