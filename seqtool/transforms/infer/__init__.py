"""`Infer`: runs a CTC model on the recording of each row."""
