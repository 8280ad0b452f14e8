"""A target's own tests: where their project begins, and which of its files travel to the target."""
