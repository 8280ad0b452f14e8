"""The target could not be started, or was not given its GPUs."""
