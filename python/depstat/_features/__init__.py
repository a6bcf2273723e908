"""Variables as a few features each, and tests on the sum of their products.

A feature is a row with an entry for each observation. Arrays of shape (variables, features, n) hold
many variables at once.
"""
