"""Recommenders, one to a file, and the solver they share."""
