"""Run the agent in a container of an unmodified image."""
