"""The mixed model, which allows for relatives and population structure."""
