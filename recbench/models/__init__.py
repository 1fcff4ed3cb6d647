"""Click models and recommenders."""
