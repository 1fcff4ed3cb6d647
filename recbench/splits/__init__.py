"""Protocols: which rows or users train, validate and test."""
