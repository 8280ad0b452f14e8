"""Get the suites into a target, and bring back what they say. Nothing here judges."""
