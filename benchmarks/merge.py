"""What reports cost: for one ordinary target, and for a fleet of 8-GPU nodes merged into one result.

    python benchmarks/merge.py [--nodes 1000]

The reports are made up, with about 1,200 checks a node. Exits 1 if the fleet is over a limit.
"""

import argparse
import json
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from gpu_validate.report import files, terminal
from gpu_validate.report.merge import merge
from tests.unit.report import samples

LIMITS = {"merge, seconds": 30, "peak memory, MB": 2000, "junit.xml, MB": 30, "summary.md, MB": 2**20 / 1e6}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def one_target(out: Path) -> dict[str, float]:
    report = samples.run(samples.cpu_target())
    return {
        "one target: preload, seconds": timed(files.preload),
        "one target: write, seconds": timed(lambda: (files.write(report, out), terminal.render(report))),
    }


def make_reports(folder: Path, nodes: int) -> list[Path]:
    """One node in 50 has a slow link, and one in 100 an older driver."""
    from gpu_validate.report import record

    paths = [folder / f"{number}.json" for number in range(nodes)]
    for number, path in enumerate(paths):
        node = samples.node(number, driver="570.86.15" if number % 100 == 3 else "580.65.06")
        path.write_bytes(
            b"".join(record.dump(samples.run(samples.slow_link(node) if number % 50 == 7 else node)))
        )
    return paths


def merge_reports(paths: list[Path], out: Path) -> dict[str, float]:
    def work() -> None:
        report = merge((path, files.read(path)) for path in paths)
        files.write(report, out)
        terminal.render(report)

    parsing = timed(lambda: all(json.loads(path.read_bytes()) for path in paths))
    merging = timed(work)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "merge, seconds": merging,
        "merge over json.loads of the inputs": merging / parsing,
        "peak memory, MB": peak / 1e6,
        **{f"{name}, MB": (out / name).stat().st_size / 1e6 for name in files.NAMES},
    }


def open_page(path: Path) -> dict[str, float]:
    from scripts.screenshot import chromium

    with chromium() as browser:
        page = browser.new_page()
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        return {
            "page opens, seconds": timed(lambda: (page.goto(path.as_uri()), page.evaluate(painted))),
            "page filters, seconds": timed(lambda: (page.fill("#query", "pcie"), page.evaluate(painted))),
        }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=1000)
    nodes = parser.parse_args().nodes
    # Each step has a fresh process, so that it pays for its own imports and memory.
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        out = Path(name, "out")
        figures = pool.apply(one_target, [out])
        figures |= pool.apply(merge_reports, [make_reports(Path(name), nodes), out])
        if shutil.which("chromium"):
            figures |= open_page(out / "report.html")
    for label, value in figures.items():
        print(f"{label:<38}{value:9.3f}" + (f"   limit {LIMITS[label]:g}" if label in LIMITS else ""))
    return int(any(figures[label] > limit for label, limit in LIMITS.items()))


if __name__ == "__main__":
    sys.exit(main())
