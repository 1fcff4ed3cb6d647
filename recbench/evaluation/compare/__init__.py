"""Paired differences between systems, and their verdicts."""
