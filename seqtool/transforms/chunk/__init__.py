"""`Chunk`: cuts sequences into pieces, or joins them into blocks of one size."""
