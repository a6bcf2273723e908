"""Tests of sets of variants."""
