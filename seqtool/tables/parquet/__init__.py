"""The parts of the Parquet format that seqtool handles itself, for speed."""
