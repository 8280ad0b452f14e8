"""The group of commands, and the exit code of everything that can go wrong in them."""

import os
from collections.abc import Sequence

import click

from gpu_validate.cli.diff import diff
from gpu_validate.cli.explain import explain
from gpu_validate.cli.init import init
from gpu_validate.cli.output import complain
from gpu_validate.cli.plan import plan
from gpu_validate.cli.report import report
from gpu_validate.cli.run import run
from gpu_validate.errors import Unwritable, UsageError
from gpu_validate.version import __version__

_EPILOG = """\b
Exit codes: 0 passed; 1 the image or the machine is at fault;
2 a bad option or file; 3 no answer; 128+n interrupted by signal n."""


class _Program(click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """`run` is the default command, so its options are the program's."""
        self.format_commands(ctx, formatter)
        options = [each for each in [*run.params, *self.get_params(ctx)] if isinstance(each, click.Option)]
        records = (option.get_help_record(ctx) for option in options)
        with formatter.section("Options"):
            formatter.write_dl(list(filter(None, records)))


@click.group(
    cls=_Program,
    commands=[run, plan, report, diff, explain, init],
    options_metavar="",
    subcommand_metavar="[COMMAND] [MATRIX] [OPTIONS]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_EPILOG,
)
@click.version_option(__version__, message="gpu-validate %(version)s")
def program() -> None:
    """Can this image, on this machine, really compute on its GPUs?

    With no command it is `run`, and with no MATRIX the options describe one target.
    """


def _with_command(arguments: Sequence[str]) -> Sequence[str]:
    first = arguments[0] if arguments else ""
    if first in (*program.commands, "-h", "--help", "--version"):
        return arguments
    if first.isalpha() and not os.path.exists(first):
        from gpu_validate.matrix.values import suggest

        raise UsageError(f"{first!r} is neither a command nor a file; {suggest(first, program.commands)}")
    return ["run", *arguments]


def invoke(arguments: Sequence[str]) -> int:
    try:
        return int(program.main(_with_command(arguments), "gpu-validate", standalone_mode=False) or 0)
    except click.ClickException as error:
        complain(f"{error.format_message()}\nSee `gpu-validate --help`.")
        return 2
    except click.Abort:
        return 130
    except UsageError as error:
        complain(str(error))
        return 2
    except Unwritable as error:
        complain(str(error))
        return 3
    except Exception as error:
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        complain(f"a bug in gpu-validate, at {place.filename}:{place.lineno}: {error!r}")
        return 3
