"""What runs inside a target: Python 3.8+, and only the standard library until a check needs more.

PYTEST_DONT_REWRITE: a worker imports this package before pytest, which would warn of that.
"""
