"""Every rule, root causes first: a rule sees only the failures that those before it left unexplained."""

from gpu_validate.judge.causes import (
    builds,
    fallback,
    files,
    gating,
    launch,
    libraries,
    nvidia,
    packages,
    runtime,
)
from gpu_validate.judge.causes.rule import Rule

_GROUPS = (launch, nvidia, files, builds, libraries, packages, runtime, gating, fallback)

SUBJECTS = {
    (group.__doc__ or "").partition("\n")[0].rstrip("."): [
        rule
        for rule in vars(group).values()
        if isinstance(rule, Rule) and rule.find.__module__ == group.__name__
    ]
    for group in _GROUPS
}
RULES = {rule.id: rule for rules in SUBJECTS.values() for rule in rules}
