"""gpu-validate init"""

import os
import shutil
from pathlib import Path
from typing import Any

import click

from gpu_validate.cli import options
from gpu_validate.cli.output import say
from gpu_validate.errors import Unwritable, UsageError
from gpu_validate.matrix.options import Options


@click.command()
@click.argument("file", type=options.PATH, default="matrix.yaml")
@options.overriding("image", "python", "accelerator", "hardware", "frameworks", "pull")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def init(file: Path, force: bool, **keys: Any) -> int:
    """Write a matrix.yaml that pins what is found here, or in an image."""
    from gpu_validate.api.interruption import Interruption
    from gpu_validate.api.pin import pinned
    from gpu_validate.api.run import run
    from gpu_validate.api.settings import Settings
    from gpu_validate.cli.progress import watching
    from gpu_validate.report import terminal

    if os.path.lexists(file) and not force:
        raise UsageError(f"{file} exists; name another file, or pass --force to replace it")
    asked = Options(**keys)
    with Interruption() as interruption, watching(quiet=False) as watcher:
        report = run(None, asked, Settings(out=None), watcher, interruption)
    if report.verdict != "passed":
        say(f"{terminal.render(report)}\n{file} was not written: it would pin a target that does not pass.")
        return report.exit_code
    text = pinned(report.targets[0], asked, file.absolute().parent)
    try:
        _write(file, text, replace=force)
    except OSError as error:
        raise Unwritable(f"cannot write {file}: {error.strerror}") from error
    say(f"{text}\nWrote {file}. Run it with: gpu-validate {file}")
    return 0


def _write(file: Path, text: str, *, replace: bool) -> None:
    """Write the file. An existing one is replaced in one step, so a full disk leaves no half."""
    if not (replace and file.is_file()):
        with file.open("w" if replace else "x", encoding="utf-8") as opened:
            opened.write(text)
        return
    file = file.resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
