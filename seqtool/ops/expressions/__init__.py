"""Parses and evaluates expressions over ragged arrays."""
