"""What a worker can be asked to do. Each module has `run(worker)`."""
