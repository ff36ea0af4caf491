"""Error rates: normalising two texts, counting their edits, and confidence intervals."""
