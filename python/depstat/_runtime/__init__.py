"""The compiled core, threads, memory, progress bars, optional packages and shared options."""
