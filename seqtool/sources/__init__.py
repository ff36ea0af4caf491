"""Turns the user's paths into open tables: finds the input files, and the format of each."""
