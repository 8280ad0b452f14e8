"""Every rule, root causes first: a rule sees only the failures that those before it left unexplained."""

from gpu_validate.judge.causes import (
    amd,
    architectures,
    builds,
    capacity,
    container,
    fallback,
    files,
    gating,
    hardware,
    launch,
    libraries,
    native,
    nvidia,
    packages,
    permissions,
    presence,
    runtime,
    speed,
    startup,
    tensorflow_cuda,
)
from gpu_validate.judge.causes.rule import Rule

_GROUPS = (
    launch,
    presence,
    container,
    permissions,
    nvidia,
    hardware,
    startup,
    amd,
    capacity,
    speed,
    files,
    builds,
    libraries,
    tensorflow_cuda,
    architectures,
    packages,
    runtime,
    native,
    gating,
    fallback,
)

SUBJECTS = {
    (group.__doc__ or "").partition("\n")[0].rstrip("."): [
        rule for rule in vars(group).values() if isinstance(rule, Rule)
    ]
    for group in _GROUPS
}
RULES = {rule.id: rule for rules in SUBJECTS.values() for rule in rules}
