"""Merges the schemas of several files, and keeps other libraries' metadata correct."""
