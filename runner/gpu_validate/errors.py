"""The error that stands for exit code 2."""


class UsageError(Exception):
    """A bad option or file. Nothing ran; the message says what to change."""
