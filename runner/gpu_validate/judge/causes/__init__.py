"""The ways in which GPU stacks break: one rule each, grouped by subject."""
