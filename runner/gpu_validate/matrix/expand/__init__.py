"""From that tree to the keys of each target: rows, expressions and overrides."""
