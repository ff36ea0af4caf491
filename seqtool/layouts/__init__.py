"""Arrow columns to sequences, and results back to columns with their notes."""
