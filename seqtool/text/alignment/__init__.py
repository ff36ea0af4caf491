"""The words and sentences of a transcript, and where an alignment puts them."""
