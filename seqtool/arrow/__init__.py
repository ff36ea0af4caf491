"""Arrow arrays as buffers, levels of lists, batches and text. It knows nothing of sequences."""
