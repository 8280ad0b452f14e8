"""gpu-validate explain"""

import json
import os
import stat
import sys
from typing import BinaryIO

import click

from gpu_validate.cli.output import deliver
from gpu_validate.errors import UsageError

MAX_LOG = 1 << 20  # bytes read at each end of a log
MAX_STREAM = 1 << 30


@click.command()
@click.argument("subject", required=False, metavar="CAUSE-ID | FILE | -")
def explain(subject: str | None) -> int:
    """Print a cause's page, or name the likely causes in a log.

    A log can be a traceback, a job's output or that of collect_env. With no argument, list the causes.
    """
    from gpu_validate.judge import explain
    from gpu_validate.judge.causes.catalog import RULES
    from gpu_validate.report.text import clip, printable, sanitise
    from gpu_validate_suites.agent import masking, secrets

    if subject is None:
        deliver(explain.index())
    elif subject in RULES:
        deliver(explain.page(RULES[subject]))
    elif suggestions := explain.suggest(printable(_read(subject, list(RULES)))):
        heading = (
            "The likely cause:" if len(suggestions) == 1 else "The likely causes, the most likely first:"
        )
        mask = masking.Mask(secrets.in_variables(os.environ))
        pages = (explain.page(rule, clip(mask(line), 400)) for rule, line in suggestions)
        deliver(sanitise("\n\n".join([heading, *pages, "To be sure, run `gpu-validate` where it happened."])))
    else:
        deliver(
            "Nothing in this text is recognised. Run `gpu-validate` where it happened, to look at "
            "the evidence."
        )
        return 1
    return 0


def _read(subject: str, ids: list[str]) -> str:
    from gpu_validate.matrix.keys.values import suggest

    try:
        if subject == "-":
            return _both_ends(sys.stdin.buffer)
        with open(subject, "rb") as file:
            return _both_ends(file)
    except OSError as error:
        if subject == "-":
            raise UsageError(f"cannot read standard input: {error.strerror}") from error
        if os.path.exists(subject) or os.sep in subject or "." in subject:
            raise UsageError(f"cannot read {subject}: {error.strerror}") from error
        raise UsageError(f"{subject!r} is neither a cause nor a file; {suggest(subject, ids)}") from error


def _both_ends(file: BinaryIO) -> str:
    start, end = file.read(MAX_LOG), b""
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - MAX_LOG))
    for _ in range(MAX_STREAM // MAX_LOG):
        if not (chunk := file.read(MAX_LOG)):
            break
        end = (end + chunk)[-MAX_LOG:]
    else:
        raise UsageError(f"the log has not ended after {MAX_STREAM >> 30} GiB; pass its end, with `tail`")
    return (start + end).decode(json.detect_encoding(start), errors="replace")  # PowerShell writes UTF-16
