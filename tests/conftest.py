pytest_plugins = [
    "tests.support.tiers",
    "tests.support.engine",
    "tests.support.images",
    "tests.support.registry",
    "tests.support.slurm",
]
