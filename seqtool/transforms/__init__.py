"""A frozen dataclass for each command: its options, and what it makes of Arrow batches."""
