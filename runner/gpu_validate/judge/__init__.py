"""Pure functions from what a target said to its verdict, its causes and their fixes."""
