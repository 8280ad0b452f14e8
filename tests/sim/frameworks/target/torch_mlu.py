"""Two `mlu` devices for the CPU build of torch, as a PrivateUse1 back end. The product imports this by name.

Each operation runs torch's CPU kernel. A copy that does not block, into pinned memory, arrives only when
someone waits for its device.
"""

import types

import planted
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

COUNT = 2
aten = torch.ops.aten
queues = [[] for _ in range(COUNT)]


def drain(index):
    while queues[index]:
        destination, values = queues[index].pop(0)
        destination.copy_(values)


def synchronize(device=None):
    index = device.index if device else 0
    if not planted.has_no_wait(index, COUNT):
        drain(index)


class OnDevice(torch.Tensor):
    """A tensor that says it is on a device, and keeps its values in `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held, place):
        self = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=place
        )
        self.held = held
        return self

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return copy(*args) if op is aten.copy_.default else run(op, *args, **kwargs or {})


def held(value):
    return value.held if isinstance(value, OnDevice) else value


def copy(destination, source, non_blocking=False):
    if non_blocking and hasattr(destination, "pinned"):
        queues[source.device.index].append((destination, source.held.clone()))
    else:
        held(destination).copy_(held(source))
    return destination


def run(op, *args, **kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    places = {each.device for each in tensors if isinstance(each, OnDevice) or each.dim()}
    if len(places) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got {places}")
    place = kwargs.get("device") or places.pop()
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    arguments = {id(held(each)): each for each in tensors}

    def placed(result):
        if not isinstance(result, torch.Tensor):
            return result
        if id(result) in arguments:
            return arguments[id(result)]
        return result if place.type == "cpu" else OnDevice(*planted.spoil(op, result, place, COUNT))

    return tree_map(placed, op(*tree_map(held, args), **tree_map(held, kwargs)))


def pin_memory(tensor):
    pinned = tensor.clone()
    pinned.pinned = True
    return pinned


def lowered_matmul(left, right):
    dtype = torch.get_autocast_dtype("mlu")
    with torch.autocast("mlu", enabled=False):
        return left.to(dtype) @ right.to(dtype)


_setup_privateuseone_for_python_backend(
    "mlu",
    types.SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: COUNT,
        current_device=lambda: 0,
        synchronize=synchronize,
        get_device_properties=lambda index: types.SimpleNamespace(name="Simulated MLU", total_memory=1 << 30),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        manual_seed_all=lambda seed: None,
        _is_in_bad_fork=lambda: False,
    ),
)

# A registration lasts as long as its library does.
kernels, fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default):
    kernels.impl(factory, lambda *args, op=factory, **kwargs: run(op, *args, **kwargs), "PrivateUse1")
kernels.impl("matmul", lowered_matmul, "AutocastPrivateUse1")
fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")

# A back end in Python has no allocator of pinned memory, and gives autograd a thread for one device only.
torch.Tensor.pin_memory = pin_memory
torch.autograd.set_multithreading_enabled(False)
