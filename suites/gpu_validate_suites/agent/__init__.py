"""The supervisor, its workers and the wire between them and the runner."""
