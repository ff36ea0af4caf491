"""`Wer`: word and character errors between two columns of text."""
