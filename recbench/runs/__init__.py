"""Plan cells and run the missing ones, locally or on Dask."""
