"""Functions that take tidy DataFrames and return figures."""
