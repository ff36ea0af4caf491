"""`CtcLoss`, `CtcAlign` and `CtcDecode`, which share the reading of logits and transcripts."""
