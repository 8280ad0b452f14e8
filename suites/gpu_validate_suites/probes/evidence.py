"""What is too costly to gather unless something failed: who owns each file, and what state it is in."""

from __future__ import annotations

import os
import re
from importlib.machinery import PathFinder
from typing import Iterator, NamedTuple, Sequence, TypedDict

from gpu_validate_suites.probes import loader, packages
from gpu_validate_suites.probes.files import entries, read
from gpu_validate_suites.probes.loaded import SHARED_OBJECT, STANDARD_LIBRARY

MAX_DAMAGED_PER_DISTRIBUTION = 40


class Damage(TypedDict):
    distribution: str
    path: str
    size: int | None  # None: the file is missing
    recorded: int
    truncated: bool  # an ELF file that ends before its header says


class Suspect(TypedDict):
    """A distribution whose files a failure mentions."""

    version: str
    flavour: str | None  # cpu, cu130, rocm7.2
    requirements: list[str]
    lacks: dict[
        str, str
    ]  # for an extension of torch: each library that it cannot find, and the file that needs it


class ShadowedModule(TypedDict):
    module: str
    path: str
    hides: str


class ShadowedLibrary(TypedDict):
    loaded: str
    hides: str
    distribution: str
    lacks: list[str]  # undefined symbols that only the hidden copy has


class Evidence(TypedDict, total=False):
    versions: dict[str, str]  # of every distribution
    loader_entries: dict[str, str]  # what each entry of LD_PRELOAD and LD_LIBRARY_PATH really is
    owners: dict[str, str]  # file to distribution
    suspects: dict[str, Suspect]
    damaged: list[Damage]
    shadowed_modules: list[ShadowedModule]
    shadowed_libraries: list[ShadowedLibrary]
    flushing_library: str | None


class _Record(NamedTuple):
    distribution: str
    size: int


class Installation:
    """The code that the installed distributions say they own."""

    def __init__(self, path: Sequence[str]) -> None:
        self.distributions = packages.installed(path)
        self._records: dict[str, list[_Record]] = {}
        for name, distribution in self.distributions.items():
            root = os.path.realpath(packages.locate(distribution, ""))
            for file, size in packages.recorded_files(distribution).items():
                if size is not None and (file.endswith(".py") or SHARED_OBJECT.search(file)):
                    self._records.setdefault(os.path.join(root, file), []).append(_Record(name, size))
        self.libraries = [file for file in self._records if not file.endswith(".py")]

    def owner(self, file: str) -> str | None:
        records = self._records.get(file) or self._records.get(os.path.realpath(file))
        return records[0].distribution if records else None

    def damaged(self) -> Iterator[Damage]:
        counts = dict.fromkeys(self.distributions, 0)
        for file in sorted(self._records, key=lambda file: file.endswith(".py")):
            records = self._records[file]
            name, recorded = records[0]
            size = os.path.getsize(file) if os.access(file, os.R_OK) else None
            if all(size != record.size for record in records) and counts[name] < MAX_DAMAGED_PER_DISTRIBUTION:
                counts[name] += 1
                truncated = size is not None and not file.endswith(".py") and loader.is_truncated(file)
                yield {
                    "distribution": name,
                    "path": file,
                    "size": size,
                    "recorded": recorded,
                    "truncated": truncated,
                }

    def suspect(self, name: str) -> Suspect:
        distribution = self.distributions[name]
        version = packages.version_of(distribution)
        # The default wheels of torch's companions give their flavour in this file alone.
        declared = read(packages.locate(distribution, f"{name.replace('-', '_')}/version.py"))
        flavour = re.search(r"\+(cpu|cu\d+|rocm[\d.]*\d|xpu)", f"{version} {declared}")
        return {
            "version": version,
            "flavour": flavour[1] if flavour else None,
            "requirements": [
                line for line in packages.requirements_of(distribution) if "extra ==" not in line
            ],
            "lacks": self._lacks(name),
        }

    def _lacks(self, name: str) -> dict[str, str]:
        if name == "torch" or "torch" not in self.distributions:
            return {}
        torch_libraries = packages.locate(self.distributions["torch"], "torch/lib")
        lacks: dict[str, str] = {}
        for file in [file for file in self.libraries if self.owner(file) == name and ".libs/" not in file][
            :8
        ]:
            needed = loader.dependencies(file, [torch_libraries])
            if any(library.startswith(("libtorch", "libc10")) for library in needed):
                lacks.update(
                    {library: file for library, found in needed.items() if not found and library not in lacks}
                )
        return lacks

    def shadowed_libraries(self, loaded: Sequence[str], symbols: Sequence[str]) -> Iterator[ShadowedLibrary]:
        """Libraries from outside the installation that stand in for one of its own."""
        own = {_soname(file): file for file in self.libraries if os.path.basename(file).startswith("lib")}
        for file in loaded:
            hidden = own.get(_soname(file))
            if hidden and not self.owner(file) and os.path.exists(hidden):
                lacks = [
                    name
                    for name in symbols
                    if loader.mentions(hidden, name) and not loader.mentions(file, name)
                ]
                yield {
                    "loaded": file,
                    "hides": hidden,
                    "distribution": self.owner(hidden) or "",
                    "lacks": lacks,
                }


def shadowed_modules(path: Sequence[str]) -> Iterator[ShadowedModule]:
    """Modules of the working directory and PYTHONPATH that hide one of the standard library or a package."""
    ahead = path.index(STANDARD_LIBRARY) if STANDARD_LIBRARY in path else 1
    for folder in path[:ahead]:
        names = {entry.partition(".")[0] for entry in entries(folder or ".")}
        for name in sorted(filter(str.isidentifier, names)):
            near, far = PathFinder.find_spec(name, [folder]), PathFinder.find_spec(name, list(path[ahead:]))
            if near and near.origin and far and far.origin and near.origin != far.origin:
                yield {"module": name, "path": os.path.abspath(near.origin), "hides": far.origin}


def loader_entries() -> dict[str, str]:
    listed = re.split(r"[: ]", f"{os.environ.get('LD_PRELOAD', '')}:{os.environ.get('LD_LIBRARY_PATH', '')}")
    return {entry: os.path.realpath(entry) for entry in listed if entry}


def _soname(path: str) -> str:
    """libnccl.so.2 for libnccl.so.2.18.1."""
    return re.sub(r"(\.so\.\d+).*", r"\1", os.path.basename(path))
