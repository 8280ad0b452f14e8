"""Whole jobs, from options to a report: what the commands and `validate` share."""
