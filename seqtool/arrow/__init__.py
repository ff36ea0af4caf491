"""Helpers for Arrow buffers, nested lists, batches and text. They know nothing of sequences."""
