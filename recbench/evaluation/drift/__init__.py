"""Is new data like the reference? A change must be large, and beyond how the reference varies."""
