"""Start servers that cannot outlive the tests, and wait for things without guessing how long they take."""

import time


def tied(command):
    """The command, made to get SIGTERM if pytest is killed."""
    return ["setpriv", "--pdeathsig", "TERM", *map(str, command)]


def eventually(condition, within=60):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {within} s"
        time.sleep(0.05)
    return value
