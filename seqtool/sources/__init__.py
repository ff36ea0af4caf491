"""From the user's paths to open tables: which files count, and which format reads each."""
