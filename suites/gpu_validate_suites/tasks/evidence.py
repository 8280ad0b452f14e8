"""After a failure, gather what the judge needs to tell its look-alikes apart."""

from __future__ import annotations

import functools
import os
import re

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.probes import evidence, loader, packages


def run(worker: Worker) -> None:
    failures = worker.job["failures"]
    publish = functools.partial(worker.publish, "evidence")
    text = "\n".join(
        f"{each.get('message')}\n{each.get('detail')}\n{each.get('output')}" for each in failures
    )
    mapped = list(
        dict.fromkeys(path for each in failures for path in each.get("data", {}).get("libraries", ()))
    )
    publish({"shadowed_modules": list(evidence.shadowed_modules(worker.origin.target_path))})

    installation = evidence.Installation(worker.origin.target_path)
    versions = {name: packages.version_of(each) for name, each in installation.distributions.items()}
    publish({"versions": versions, "loader_entries": evidence.loader_entries()})
    publish({"damaged": list(installation.damaged())})

    mentioned = set(re.findall(r'File "([^"]+)"', text)) | set(re.findall(r"/[^\s:'\"()]+\.so[\w.]*", text))
    if any(each.get("kind") == "flush-to-zero" for each in failures):
        # Small libraries first: they are the usual culprits, and load in no time.
        culprit = loader.first_to_flush_subnormals(
            sorted(filter(os.path.exists, mapped), key=os.path.getsize)
        )
        publish({"flushing_library": culprit})
        mentioned.update(filter(None, [culprit]))
    owners = {file: owner for file in mentioned if (owner := installation.owner(file))}
    subjects = [name for each in failures for name in re.findall(r"[\w-]+", each["id"].partition(".")[2])]
    providers = filter(None, (packages.provider(name, installation.distributions) for name in set(subjects)))
    suspects = {*owners.values(), *providers, *({"torch"} & versions.keys())}
    publish({"owners": owners, "suspects": {name: installation.suspect(name) for name in sorted(suspects)}})

    # A library whose loading failed is unmapped again, with all that it brought in.
    unloaded = [file for file in owners if not file.endswith(".py")][:8]
    mapped += [path for file in unloaded for path in loader.dependencies(file).values() if path]
    mapped += [file for file in mentioned if ".so" in file and os.path.isfile(file)]
    symbols = re.findall(r"undefined symbol: (\w+)", text)
    loaded = list(dict.fromkeys(map(os.path.realpath, mapped)))
    publish({"shadowed_libraries": list(installation.shadowed_libraries(loaded, sorted(set(symbols))))})
