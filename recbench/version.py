"""The release number. It is part of every cache key, so a new release recomputes its results."""

VERSION = "0.2.0"
