"""The command line: one file per command. Each imports what it needs only once it runs."""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Start-up only allocates, so collecting during it is wasted time.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        from gpu_validate.cli.program import invoke
        from gpu_validate_suites.agent import oom

        oom.volunteer(oom.FIRST_VICTIM - 50)  # after our workers, so that there is someone left to report
        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    gc.freeze()  # nor is there anything to gain from it on the way out
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(code)  # a closed pipe or a full disk under the output must not change the verdict
    sys.exit(code)
