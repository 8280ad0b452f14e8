"""The suites, and the levels that group them."""

QUICK = ("versions", "devices", "scatter", "finite", "compute", "health")
STANDARD = (*QUICK, "memory", "bandwidth", "collectives", "dataloader")
BURN = (*STANDARD, "stress")

LEVELS = {"quick": QUICK, "standard": STANDARD, "burn": BURN}
SUITES = (*BURN, "compile", "pytest")
FRAMEWORKS = ("torch", "tensorflow")

# The check that runs on every device whatever the suites. Nothing else shows that a device was exercised.
FIRST_COMPUTATION = "devices.computes"
