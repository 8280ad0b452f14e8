"""The operating system, its limits, its buses and its device nodes."""
