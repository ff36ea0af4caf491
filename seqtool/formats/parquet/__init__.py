"""Parquet. Where speed or safety needs it, seqtool handles pages and footers itself."""
