"""The report model, and one writer per format."""
