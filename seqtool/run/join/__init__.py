"""Implements `join=`: adds the columns of a side table to the input's rows, matched by a key."""
