"""Read every installed package, report the damage that is plain to see, and nominate suspects for a trial."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Iterator, Mapping

from gpu_validate_suites.agent.scratch import PACKAGING
from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.contract.facts.scan import ScanFacts, Trial
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Request, Result, planned, result_of
from gpu_validate_suites.probes.python import packages
from gpu_validate_suites.probes.scan import contents
from gpu_validate_suites.probes.scan.binaries import Binaries
from gpu_validate_suites.probes.scan.damage import MISSING, Flaw, Survey

if TYPE_CHECKING:
    from gpu_validate_suites.probes.scan.contents import Contents

_MOST_FLAWS = 8
_NAMES_A_GPU_BUILD = re.compile(r"(^|-)(gpu|cuda\w*|cu\d+|rocm\w*)(-|$)")
_HASHING_TIME = 300.0  # seconds beyond the check's deadline: an image's code can be tens of gigabytes


def run(worker: Worker) -> None:
    sys.path.insert(0, f"{worker.origin.location}/{PACKAGING}")
    check, meter = planned(CheckId("packages.scan")), Meter(0.0, {}, None, lambda _: None)

    def scan() -> None:
        found = _Scan(worker.request, worker.installed_path)
        facts = found.facts()
        worker.publish({"scan": facts})
        for result in found.failures():
            worker.report(result)
        meter.remark = (
            f"packages: {len(found.installed)}, shared objects: {len(found.binaries.linkage.owners)}, "
            f"tried: {len(facts['trials'])}"
        )

    worker.report(worker.attempt(check, scan, meter, _HASHING_TIME if worker.request["thorough"] else 0.0))


class _Scan:
    def __init__(self, request: Request, path: list[str]) -> None:
        from gpu_validate_suites.probes.scan.dependencies import Dependencies

        self._request, self._path = request, path
        self._wants_gpus = request["accelerator"] in ("cuda", "rocm", "gpu")
        self.installed = contents.read_all(path)
        self.binaries = Binaries(self.installed)
        self._dependencies = Dependencies(self.installed)
        self._survey = Survey(self.installed, self.binaries.linkage, hashes=request["thorough"])
        self._declared = _declared(request, self.installed)

    def failures(self) -> Iterator[Result]:
        for name, file in contents.without_metadata(self._path).items():
            yield _damaged(
                "packages.metadata", name, [Flaw(file, "is missing, or gives no name and version")], False
            )
        for name, each in self.installed.items():
            if each.has_damaged_record:
                record = f"{packages.folder_of(each.distribution)}/RECORD"
                yield _damaged(
                    "packages.metadata", name, [Flaw(record, "has lines that cannot be read")], False
                )
            if flaws := self._survey.flaws.get(name):
                yield _damaged(
                    "packages.files", name, flaws, any(self._is_essential(each, flaw) for flaw in flaws)
                )
            if self._wants_gpus and (winners := self._cpu_builds_over(each)):
                message = f"{' and '.join(winners)} is installed over {name}, and has replaced its GPU build"
                check = planned(CheckId("packages.build", name))
                yield result_of(
                    check, status="failed", kind="overwritten", message=message, data={"by": winners}
                )

    def facts(self) -> ScanFacts:
        request, installed = self._request, self.installed
        gpu_packages = list(filter(self._is_gpu_code, installed))
        # Its framework imports such a part, and some cannot be imported by anyone else.
        of_frameworks = self._dependencies.below(name for name, each in installed.items() if each.framework)
        listed = request["frameworks"]
        unlisted = [
            name
            for name, each in installed.items()
            if each.framework and listed is not None and each.framework not in listed
        ]
        big = [
            name
            for name in installed
            if request["thorough"] and self.binaries.is_big(name) and name not in unlisted
        ]
        # On the GPUs of this machine alone, code that the target does not declare may never run.
        for_archs = (
            installed
            if request["archs"]
            else self._declared
            if request["hardware"] and self._wants_gpus
            else ()
        )
        return {
            "trials": self._trials({*self._declared, *(set(gpu_packages) - of_frameworks), *big}),
            "declared": self._declared,
            "gpu_packages": gpu_packages,
            "unlisted": unlisted,
            "big": {module: name for name in big for module in installed[name].modules[:1]},
            "archs": {
                name: archs
                for name in for_archs
                if not (installed[name].framework or installed[name].holds_only_libraries)
                and (archs := self.binaries.archs(name))
            },
        }

    def _is_gpu_code(self, name: str) -> bool:
        if self.installed[name].framework or self.binaries.is_gpu_code(name):
            return True
        on_gpu_code = _NAMES_A_GPU_BUILD.search(name) or any(
            self.installed[each].framework or self.binaries.has_kernels(each)
            for each in self._dependencies.requires[name]
        )
        return name in self._survey.flaws and self.binaries.was_gpu_code(
            name, builds_on_gpu_code=bool(on_gpu_code)
        )

    def _trials(self, important: set[str]) -> dict[str, Trial]:
        from gpu_validate_suites.probes.scan.suspects import Suspects, is_nameless, may_lack_c_toolchain

        request = self._request
        suspects = Suspects(self.installed, self._dependencies, self.binaries, self._survey)
        anyway = {*important, *self._dependencies.roots()} if request["thorough"] else set()
        trials = {
            name: trial
            for name, each in self.installed.items()
            # A framework has a worker of its own, and damage has been convicted already.
            if not each.framework and name not in self._survey.flaws
            if (trial := suspects.trial(name, thorough=name in anyway, important=name in important))
        }
        triton = packages.variant("triton", self.installed)
        is_wanted = triton in self._declared or request["accelerator"] in ("cuda", "rocm", "gpu", "auto")
        if (
            triton
            and is_wanted
            and (request["thorough"] or "compile" in request["suites"] or may_lack_c_toolchain())
        ):
            trials.setdefault(triton, {"modules": ["triton"]})["builds_launcher"] = True
        is_checked = request["frameworks"] is None or "torch" in request["frameworks"]
        if "torch" in self.installed and is_checked and is_nameless():
            trials["torch"] = {
                "modules": [],
                "frameworks": ["torch"],
                "names_cache": "torch._inductor.codecache",
            }
        return trials

    def _is_essential(self, owner: Contents, flaw: Flaw) -> bool:
        """Slim images delete libraries that nothing is linked with, and most of those are never missed."""
        if flaw.state != MISSING or flaw.path.endswith(".py") or flaw.path in owner.extensions.values():
            return True
        return any(
            flaw.path.endswith(f"/{name}")
            for each in self.binaries.linkage.shipped.values()
            for name in each.needed
        )

    def _cpu_builds_over(self, loser: Contents) -> list[str]:
        """The distributions with no GPU code whose objects have replaced those of this GPU build."""
        winners = sorted(self._survey.overwritten.get(loser.name, ()))
        if not winners or any(map(self.binaries.has_kernels, winners)):
            return []
        is_gpu_build = (
            self.binaries.has_kernels(loser.name)
            or _NAMES_A_GPU_BUILD.search(loser.name)
            or any(
                self.installed[name].holds_only_libraries and self.binaries.has_kernels(name)
                for name in self._dependencies.requires[loser.name]
            )
        )
        both_are = any(_NAMES_A_GPU_BUILD.search(name) for name in winners)  # as for two versions of CUDA
        return winners if is_gpu_build and not both_are and not loser.holds_only_libraries else []


def _declared(request: Request, installed: Mapping[str, Contents]) -> list[str]:
    names = {
        each
        for name in [*request["packages"], *(request["frameworks"] or ())]
        for each in packages.providers(name, installed)
    }
    if tops := {module.partition(".")[0] for module in request["imports"]}:
        names.update(name for name, each in installed.items() if tops.intersection(each.modules))
    return sorted(names)


def _damaged(check: str, name: str, flaws: list[Flaw], essential: bool) -> Result:
    # A library that is gone is the same fault as one that the loader misses.
    lost = [each for each in flaws if each.state == MISSING and not each.path.endswith(".py")]
    flaws = [*(each for each in flaws if each not in lost), *lost]
    others = f", and {len(flaws) - 1} more of its files are damaged or missing" if len(flaws) > 1 else ""
    return result_of(
        planned(CheckId(check, name)),
        status="failed",
        kind="failed" if flaws[0] in lost and check == "packages.files" else "damaged",
        message=f"{flaws[0].path} {flaws[0].state}{others}",
        data={"flaws": flaws[:_MOST_FLAWS], "essential": essential},
    )
