"""The papers' protocols and statistics. Results are tidy DataFrames."""
