"""The target's Python packages, and the libraries that they load."""
