"""The GPU driver is absent, does not load, or offers no device."""
