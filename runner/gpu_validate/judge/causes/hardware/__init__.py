"""GPUs that are faulty, slow, busy or not the ones expected."""
