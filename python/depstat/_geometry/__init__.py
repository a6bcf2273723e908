"""Metrics and kernels, their matrices, and their pairing with samples."""
