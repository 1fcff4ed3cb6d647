"""Click logs, encoded once into the cache."""
