"""What the GPU drivers and their management interfaces show."""
