"""The functions behind the Python API. `recbench/__init__.py` says which names are public."""
