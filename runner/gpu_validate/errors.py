"""The errors that end a run without a verdict."""


class UsageError(Exception):
    """A bad option or file. Nothing ran; the message says what to change. Exit code 2."""


class Unwritable(Exception):
    """The reports could not be written, or old ones could not be removed. Exit code 3."""
