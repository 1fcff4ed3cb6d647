"""One reader for each family of named data sets."""
