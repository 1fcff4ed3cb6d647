"""Contract tests that every component inherits, plug-ins included."""
