"""Uncertainty methods and controls, one to a file."""
