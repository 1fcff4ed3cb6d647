"""Interaction logs: users and their items."""
