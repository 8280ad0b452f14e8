"""The suites, and the levels that group them."""

QUICK = ("versions", "devices", "scatter", "finite", "compute", "health")
STANDARD = (*QUICK, "memory", "bandwidth", "collectives", "dataloader")
BURN = (*STANDARD, "stress")

LEVELS = {"quick": QUICK, "standard": STANDARD, "burn": BURN}
SUITES = (*BURN, "compile", "pytest")
FRAMEWORKS = ("torch", "tensorflow")
