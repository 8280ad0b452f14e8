"""Read, validate and expand matrix.yaml into targets."""
