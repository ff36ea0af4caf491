"""`Overlap`: windows that occur in another table, or repeat within a sequence."""
