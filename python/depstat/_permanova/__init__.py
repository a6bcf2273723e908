"""Distances as the response of a linear model."""
