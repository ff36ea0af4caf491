"""Reads Arrow columns as sequences, and turns results back into columns with their metadata."""
