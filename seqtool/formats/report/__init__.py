"""One HTML file of an alignment's worst rows. Its frame, style and script are in `page/`."""
