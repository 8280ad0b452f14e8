"""Shared libraries: their contents, and how the loader finds them."""
