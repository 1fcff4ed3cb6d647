"""The least-squares problem that all the factor models share, solved fast and solved exactly."""
