"""CTC loss, alignment and decoding on ragged logits."""
