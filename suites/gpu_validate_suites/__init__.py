"""What runs inside a target: Python 3.8+, and only the standard library until a check needs more."""
