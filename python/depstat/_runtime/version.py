"""The version, which the build reads from this file too."""

__version__ = "0.6.0"
