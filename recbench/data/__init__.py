"""Locate, download, read, encode and split data."""
