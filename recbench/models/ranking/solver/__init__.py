"""The least-squares problem that all the factor models share, and its three solvers."""
