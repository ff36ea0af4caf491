"""Readers, writers, and the column layouts to and from Ragged. The home of pyarrow."""
