"""Vocabularies, spelling and error rates."""
