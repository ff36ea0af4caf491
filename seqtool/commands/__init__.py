"""One file a command: its options, and the transform that they describe."""
