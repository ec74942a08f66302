"""A stand-in for a GPU: a torch device named `card`, whose tensors hold real values and obey CUDA's rules.

They do not mix with the CPU's, NumPy cannot read them, and they draw from a generator of their own. A device cannot be
unregistered, so this is a program: `python -m tests.support.card FILE` runs that file with `device=auto` on the card.
"""

import runpy
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
generator = torch.Generator()


class CardModule(backend_registration._DummyBackendModule):
    """`torch.card`, as `torch.cuda` is for CUDA."""

    def is_initialized(self):
        return True

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def manual_seed_all(self, seed):
        generator.manual_seed(seed ^ 0xCA2D)  # other numbers than the CPU's

    def get_rng_state(self, device=None):
        return generator.get_state()

    def set_rng_state(self, state, device=None):
        generator.set_state(state)


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        self = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device="card:0"
        )
        self.on_cpu = values
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})

    # PyTorch does the following in C++, where it would look for the card's memory.

    def __getitem__(self, index):
        return super().__getitem__(as_tensors(index))

    def __setitem__(self, index, value):
        super().__setitem__(
            as_tensors(index), value if torch.is_tensor(value) else torch.tensor(value, dtype=self.dtype)
        )

    def __deepcopy__(self, memo):
        twin = CardTensor(self.on_cpu.clone())
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __repr__(self):
        return f"{self.on_cpu} on the card"

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, *, force=False):
        if force:
            return self.on_cpu.numpy(force=True)
        raise TypeError("NumPy cannot read a tensor on the card")


class CreatingOnCard(TorchDispatchMode):
    """For the operations that name the card, but take none of its tensors."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


def as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(as_tensors, index))
    return torch.from_numpy(np.array(index)) if isinstance(index, list | range | np.ndarray) else index


def compute(operation, args, kwargs):
    inputs = [each for each in tree_leaves((args, kwargs)) if isinstance(each, CardTensor)]
    destination = kwargs.get("device")
    ends_on_card = destination.type == "card" if destination else bool(inputs)
    if not inputs and not ends_on_card:
        return operation(*args, **kwargs)
    if inputs:
        refuse_mixing(operation, args, kwargs)

    cpu_args, cpu_kwargs = tree_map_only(CardTensor, lambda each: each.on_cpu, (args, kwargs))
    if destination:
        cpu_kwargs["device"] = torch.device("cpu")
    with drawing_on_card(torch.Tag.nondeterministic_seeded in operation.tags):
        result = CPU_KERNELS.get(operation, operation)(*cpu_args, **cpu_kwargs)

    if operation is aten.copy_.default:
        return args[0]
    if not ends_on_card:
        return result
    changed = {id(each.on_cpu): each for each in inputs if operation._schema.is_mutable}
    return tree_map_only(
        torch.Tensor, lambda each: changed[id(each)] if id(each) in changed else CardTensor(each), result
    )


def refuse_mixing(operation, args, kwargs):
    """As CUDA does, it lets a copy, an index and a single number come from the CPU."""
    if operation in (aten.copy_.default, aten._to_copy.default):
        return
    is_indexing = operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
    operands = tree_leaves((args[0], args[2:]) if is_indexing else (args, kwargs))
    on_cpu = [each for each in operands if torch.is_tensor(each) and not isinstance(each, CardTensor)]
    if any(each.ndim or (each is args[0] and operation._schema.is_mutable) for each in on_cpu):
        raise RuntimeError(f"{operation} got tensors of the card and of the CPU")


@contextmanager
def drawing_on_card(draws):
    if not draws:
        yield
        return
    with torch.random.fork_rng([]):
        torch.set_rng_state(generator.get_state())
        yield
        generator.set_state(torch.get_rng_state())


def convolution_backward(gradient, images, weight, stride, padding, dilation, transposed, more, groups, wanted):
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    geometry = stride, padding, dilation, transposed, more, groups
    return aten.convolution_backward(gradient, images, weight, [channels], *geometry, wanted)


#: What PyTorch expects a new device to bring.
CPU_KERNELS = {
    aten.convolution_overrideable.default: aten.convolution.default,
    aten.convolution_backward_overrideable.default: convolution_backward,
}


def through_the_cpu(create):
    return lambda *args, device=None, **kwargs: create(*args, **kwargs).to(device)


if __name__ == "__main__":
    backend_registration._setup_privateuseone_for_python_backend("card", CardModule())
    torch.tensor = through_the_cpu(torch.tensor)
    with (
        mock.patch("dgbench.training.device.available_device", lambda device: "card:0" if device == "auto" else device),
        torch.autograd.set_multithreading_enabled(False),  # the mode holds in this thread only
        CreatingOnCard(),
    ):
        runpy.run_path(sys.argv[1], run_name="__main__")
