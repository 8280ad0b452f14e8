"""What the runner itself costs: to start, and for each target."""

import sys
import tempfile
from pathlib import Path

from timing import PROGRAM, medians, show

MATRIX = Path(__file__).parents[1] / "matrix.yaml"
SIZES = (20, 200)
LIGHT = "accelerator: cpu, frameworks: [], expect: {imports: json}"  # so that a target is all overhead


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "empty": [sys.executable, "-c", "pass"],
            "--help": [PROGRAM, "--help"],
            "plan": [PROGRAM, "plan", str(MATRIX)],
        }
        times = medians({name: [command] for name, command in commands.items()}, 21, folder)
        for name in ("--help", "plan"):
            show(f"{name}, against an empty Python", times[name], times["empty"], aim=20)

        for size in SIZES:
            target = f"{{matrix: {{n: {list(range(size))}}}, {LIGHT}}}"
            Path(folder, f"{size}.yaml").write_text(f"version: 1\ntargets: {{light: {target}}}\n")
        times = medians({str(size): [[PROGRAM, f"{size}.yaml"]] for size in SIZES}, 1, folder)
        few, many = (times[str(size)] / size for size in SIZES)
        show("each of 200 targets, against 20", many, few, aim=1)


if __name__ == "__main__":
    main()
