"""Checks that the runner makes itself, from facts. Each module has `inspect(seen)`."""
