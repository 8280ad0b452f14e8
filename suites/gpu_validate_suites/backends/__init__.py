"""torch, TensorFlow and the bare driver, behind the interface in `base`."""
