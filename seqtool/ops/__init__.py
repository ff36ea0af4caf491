"""Operations on ragged arrays. Each checks its input, runs a kernel and shapes the result."""
