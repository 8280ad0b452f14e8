"""Put the simulated runtime and kernels under the CUDA build of torch, in each process that imports it."""

import os
import sys
from importlib.machinery import PathFinder

# Of the operations that each module registers.
NAMESPACES = {"torch": "aten", "torchvision": "torchvision", "torchaudio": "torchaudio"}


class Finder:
    def find_spec(self, name, path=None, target=None):
        spec = name in NAMESPACES and PathFinder.find_spec(name, path)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_on_the_stand_ins(module):
            import ctypes

            # Loaded first and globally, its functions come before those of the wheel's runtime.
            ctypes.CDLL(os.environ["STANDIN_CUDA_RUNTIME"], ctypes.RTLD_GLOBAL)
            execute(module)
            import cuda_kernels

            cuda_kernels.replace(NAMESPACES[name])

        spec.loader.exec_module = execute_on_the_stand_ins
        return spec


if "STANDIN_CUDA_RUNTIME" in os.environ:
    sys.meta_path.insert(0, Finder())
