"""The kernel pool and its providers."""
