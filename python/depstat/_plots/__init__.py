"""From arrays to matplotlib figures."""
