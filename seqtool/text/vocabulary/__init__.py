"""A model's tokens, and how text is encoded as labels and decoded again."""
