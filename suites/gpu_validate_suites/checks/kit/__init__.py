"""What checks are written with: their registry, references, tolerances and meter."""
