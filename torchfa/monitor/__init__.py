"""Watching a run, as callbacks."""
