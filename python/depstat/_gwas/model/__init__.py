"""What the core needs of a trait: its features, cleared of strata and covariates."""
