import os
import sys
from contextlib import suppress

# `-m` puts the working directory first, where a file that breaks the target would break us before we said so.
with suppress(FileNotFoundError):
    if sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

from gpu_validate.cli import main

main()
