"""One file a command, with Click alone: its options become the fields of a transform."""
