"""`join`: the columns of a side table, added to the input's rows by a key."""
