"""Text with times, from the table of an alignment: CTM, subtitles, TextGrids and manifests."""
