"""Output for people to read: a table of the first rows, and the result of `inspect`."""
