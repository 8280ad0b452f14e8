"""Bounds far above real use, so that a runaway file is refused at once."""

FILE_BYTES = 1 << 20
DEPTH = 20
VALUES = 100_000  # In the file, once its aliases are expanded.
TEXT_LENGTH = 32_768
NAME_LENGTH = 200
TARGETS = 4096
WORK = 500_000  # Values in all targets together; and rows times rules in one matrix.
NODES = 65_536
ALL_NODES = 1_000_000
DAYS = 10  # Timers overflow at about 24 days on some systems, and `duration` is added to the deadlines.
ERRORS = 50
