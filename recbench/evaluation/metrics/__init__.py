"""One class for each metric, named in the registry."""
