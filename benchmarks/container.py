"""What a container costs: an image target against a bare `docker run` plus the same run locally.

Uses the engine that the docker command does. Name an image that has python3; `--rig` starts an engine and
makes an image as the tests do, which needs root.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from timing import ENV, PROGRAM, medians

ROUNDS = 11
AIM = 0.5


def measure(image: str) -> None:
    # With no framework: its import is the same on both sides, and varies by more than is being measured.
    keys = {"accelerator": "cpu", "frameworks": [], "expect": {"imports": ["json"]}}
    targets = {"local": keys, "container": {"image": image, **keys}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "matrix.yaml").write_text(json.dumps({"version": 1, "targets": targets}))
        contestants = {name: [[PROGRAM, "matrix.yaml", f"--target={name}"]] for name in targets}
        contestants["docker run"] = [["docker", "run", "--rm", "--network=none", image, "true"]]
        times = medians(contestants, ROUNDS, folder)
    for name, seconds in times.items():
        print(f"{name:<34}{seconds:7.3f} s")
    over = times["container"] - times["local"] - times["docker run"]
    verdict = "met" if over <= AIM else "MISSED"
    print(f"{'container, over the other two':<34}{over:7.3f} s (aim {AIM:g}, {verdict})")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} IMAGE | --rig")
    if sys.argv[1] != "--rig":
        measure(sys.argv[1])
        return
    sys.path.insert(0, os.fspath(Path(__file__).parents[1]))
    from tests.support.engine import Engine
    from tests.support.images import Images

    with Engine() as engine:
        ENV.update(engine.env)
        measure(Images(engine).base)


if __name__ == "__main__":
    main()
