"""Schemas: merging those of several files, and keeping other libraries' metadata true."""
