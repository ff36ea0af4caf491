"""Recordings: the columns that name them, and their samples. Decoding needs the extra `audio`."""
