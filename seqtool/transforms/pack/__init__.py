"""`Pack` and `Unpack`: between one sequence per row and the other layouts."""
