"""Files of arrays. The module for each kind of file lists its arrays from the headers alone."""
