"""`Pack` and `Unpack`: convert between one sequence per row and the other layouts."""
