"""From a file's bytes to a tree that remembers its lines."""
