"""Text handling: vocabularies, transcripts for alignment, language models and error rates."""
