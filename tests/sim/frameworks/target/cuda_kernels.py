"""Replace each of torch's CUDA kernels by its CPU kernel, run on the simulated device's own memory.

All above the kernels stays torch's: torch.cuda, the allocators, streams, plain copies, autocast, autograd and
the choice of an attention kernel.
"""

import functools
import os
import warnings

import planted
import torch
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten

LAUNCH_NOTHING = {
    *("empty", "empty_strided", "resize_", "set_", "is_set_to", "_efficientzerotensor"),
    *("view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
    *("_local_scalar_dense", "record_stream", "is_pinned", "_pin_memory", "_fused_sdp_choice"),
}
# The least compute capability of each fused kernel. The real ones refuse an older GPU too.
ATTENTION = {
    "_scaled_dot_product_flash_attention": 8,
    "_scaled_dot_product_cudnn_attention": 8,
    "_scaled_dot_product_efficient_attention": 5,
}

libraries = []  # a registration lasts as long as its library does
real_copy = torch.library.get_kernel(aten.copy_.default, "CUDA")


def on_host(tensor):
    """The same memory as a CPU tensor, once what was queued before it has run."""
    if not tensor.is_cuda:
        return tensor
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    torch.cuda.current_stream(tensor.device).synchronize()
    storage = tensor.untyped_storage()
    address = storage.data_ptr() % (1 << 56)  # without the simulator's tag
    alias = torch._C._construct_storage_from_data_pointer(address, torch.device("cpu"), storage.nbytes())
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(alias, *layout)


def on_gpu(tensor, place):
    placed = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=place)
    on_host(placed).copy_(tensor)
    return placed


def run(op, compute, *args, **kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    places = {each.device for each in tensors if each.is_cuda or each.dim()} or {kwargs["device"]}
    if len(places) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got {places}")
    (place,) = places
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    aliases = {id(each): on_host(each) for each in tensors}
    originals = {id(aliases[id(each)]): each for each in tensors}

    def placed(result):
        if not isinstance(result, torch.Tensor):
            return result
        result, destination = planted.spoil(op, result, place, torch.cuda.device_count())
        original = originals.get(id(result))
        if original is None:
            return on_gpu(result, destination)
        if result.numel() and not original.numel():  # an `out` that had to grow
            on_host(original.resize_(result.shape)).copy_(result)
        return original

    args, kwargs = tree_map(lambda each: aliases.get(id(each), each), (args, kwargs))
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        return tree_map(placed, compute(*args, **kwargs))


def cpu_kernel(op, *args, **kwargs):
    # torch unwraps the 3 of `x % 3` for Python, and the overload for tensors will not take it back.
    pairs = zip(op._schema.arguments, args, strict=False)
    unwrapped = any(str(spec.type) == "Tensor" and isinstance(value, int | float) for spec, value in pairs)
    return run(op, op.overloadpacket if unwrapped else op, *args, **kwargs)


def attention(op, query, key, value, *_, scale=None, **__):
    """Of a fused kernel's results, only the first is used without gradients."""
    name = op.overloadpacket.__name__
    if torch.cuda.get_device_capability(query.device)[0] < ATTENTION[name]:
        raise RuntimeError(f"{name} does not support {query.device}")

    def compute(query, key, value):
        scores = query.float() @ key.float().mT * (scale or query.shape[-1] ** -0.5)
        return (scores.softmax(-1) @ value.float()).to(query.dtype)

    unused = (query.new_empty(0) if "Tensor" in str(each.type) else 0 for each in op._schema.returns[1:])
    return run(op, compute, query, key, value), *unused


def copy(keys, destination, source, non_blocking=False):
    alike = (destination.dtype, destination.shape) == (source.dtype, source.shape)
    if alike and destination.is_contiguous() and source.is_contiguous():
        return real_copy.call_boxed(keys, destination, source, non_blocking)  # the runtime's memcpy
    with torch._C._AutoDispatchBelowADInplaceOrView():
        on_host(destination).copy_(on_host(source))
    return destination


def fill(tensor, value):
    """As a copy, so that it stays queued: whoever reads the memory behind torch's back must wait first."""
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return tensor.copy_(torch.full(tensor.shape, value, dtype=tensor.dtype), non_blocking=True)


def replace_triton_and_nccl():
    """Both are all kernels. Dynamo and AOTAutograd stay, and gloo takes CUDA tensors too."""
    torch.compile = functools.partial(torch.compile, backend="aot_eager")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    join = torch.distributed.init_process_group
    torch.distributed.init_process_group = lambda backend, **options: join(
        "gloo" if backend == "nccl" else backend, **options
    )


def replace(namespace):
    library = torch.library.Library(namespace, "IMPL")
    libraries.append(library)
    # `convolution` is above cuDNN, whose own operations have no CPU kernels.
    names = [*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), "aten::convolution"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is being overridden
        for full in (each.partition("::")[2] for each in names if each.startswith(f"{namespace}::")):
            name, _, overload = full.partition(".")
            op = getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
            if name not in LAUNCH_NOTHING:
                kernel = functools.partial(attention if name in ATTENTION else cpu_kernel, op)
                library.impl(full, fill if full == "fill_.Scalar" else kernel, "CUDA", allow_override=True)
        if namespace == "aten":
            library.impl("copy_", copy, "CUDA", with_keyset=True, allow_override=True)
            replace_triton_and_nccl()
