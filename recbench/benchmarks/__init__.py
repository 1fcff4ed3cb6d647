"""The benchmarks: data and components in, rows and measures out."""
