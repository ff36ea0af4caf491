"""The base classes and helpers that every transform is built from."""
