"""The two module paths that the example plug-in of release 0.1.0 imports. Copies of it exist."""
