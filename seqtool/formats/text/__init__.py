"""What CSV and JSON share: reading text in blocks of rows, in two passes, and writing lines."""
