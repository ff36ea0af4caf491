"""Expressions over a table's columns: `Eval`, `--where`, and `cat --top --by`."""
