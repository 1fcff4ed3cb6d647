"""Saved models: fit one, keep it in a folder, and score or recommend with it."""
