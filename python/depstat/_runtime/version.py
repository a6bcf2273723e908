"""The version, which the build reads from this file too."""

__version__ = "1.0.0"
