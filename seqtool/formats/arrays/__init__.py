"""Files of arrays. Each module lists what one kind of file holds, from its headers alone."""
