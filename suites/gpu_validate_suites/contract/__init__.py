"""What the runner and the target both rely on: the suites, the messages, and the rules of versions."""
