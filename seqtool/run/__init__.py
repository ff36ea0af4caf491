"""Applies a command to its inputs: jobs, the batch loop, threads and progress."""
