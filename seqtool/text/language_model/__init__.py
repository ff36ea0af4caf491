"""Matches the words of a language model, and hot words, to a vocabulary."""
