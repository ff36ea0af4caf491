"""Tables as text: JSON Lines, a JSON array, CSV and TSV."""
