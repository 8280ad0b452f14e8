"""gpu-validate diff"""

from pathlib import Path

import click

from gpu_validate.cli import options
from gpu_validate.cli.output import say

MAX_REGRESSIONS = 20  # shown for one target without -v


@click.command()
@click.argument("old", type=options.PATH, metavar="OLD.json")
@click.argument("new", type=options.PATH, metavar="NEW.json")
@click.option("-v", "--verbose", is_flag=True, help="List every regression.")
def diff(old: Path, new: Path, verbose: bool) -> int:
    """Compare two reports. Exits 1 on a regression."""
    from gpu_validate.judge import baseline
    from gpu_validate.report import files
    from gpu_validate.report.text import one_line

    before, after = files.read(old), files.read(new)
    gone = baseline.gone(before, {target.name for target in after.targets})
    sections = {target.name: ["regression  the target passed, and is gone"] for target in gone}
    count = len(gone)
    for target in after.targets:
        earlier = baseline.counterpart(before, target.name, alone=len(after.targets) == 1)
        if earlier is None:
            sections[target.name] = [f"new         {target.verdict}"]
            continue
        lost = [each.message for each in baseline.regressions(earlier, target)]
        if earlier.verdict == "passed" != target.verdict:
            lost.insert(
                0, f"it passed, and is now {target.verdict}: {', '.join(each.id for each in target.causes)}"
            )
        count += len(lost)
        if len(lost) > MAX_REGRESSIONS and not verbose:
            lost[MAX_REGRESSIONS:] = [f"and {len(lost) - MAX_REGRESSIONS} more; -v lists them"]
        changes = baseline.changed_versions(earlier, target)
        sections[target.name] = [
            *(f"regression  {message}" for message in lost),
            *(f"changed     {name}: {was or 'absent'} -> {now or 'absent'}" for name, was, now in changes),
        ]
    for name, lines in sections.items():
        if lines:
            say("\n  ".join(map(one_line, [name, *lines])))
    say(f"{count or 'no'} regression{'s' * (count != 1)}")
    return 1 if count else 0
