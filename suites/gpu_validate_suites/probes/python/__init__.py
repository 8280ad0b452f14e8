"""What is installed in the target's Python, and whether it imports."""
