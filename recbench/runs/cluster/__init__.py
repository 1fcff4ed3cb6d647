"""Running studies on Dask."""
