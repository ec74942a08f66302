"""The one operator that touches the big tensor: measure each channel's (μ, σ), then apply `a·x + b`.

Autograd sees only the B×C maths. Given the output's gradient g, the backward pass takes Σg and Σg·x per channel,
passes them back through that maths, and returns `a·g + c·x + d`, where c and d carry the gradients of σ and μ.

On a CPU, allocating a large tensor costs as much as ten passes over it, so each direction allocates one:
the forward pass squares the deviations in a workspace and then writes the output over them, and the
backward pass does the same with its products and the gradient. A backward pass that is itself
differentiated, as for a penalty on gradients, works in no place and so allocates more.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dgbench.common.devices import without_autocast
from dgbench.style.workspace import new_workspace

EPS = 1e-6
_SPATIAL = (2, 3)

StyleMap = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def restyle(x: Tensor, new_style: StyleMap, *, detach: bool = False, eps: float = EPS) -> Tensor:
    """Return `(x − μ) / σ · σ′ + μ′` for a B×C×H×W map, where `μ′, σ′ = new_style(μ, σ)`, all B×C.

    σ is √(unbiased variance + eps). With `detach`, μ and σ are constants to autograd. The statistics are
    fp32 or better, and the result has the dtype and memory format of `x`.
    """
    with without_autocast(x.device):
        if torch.compiler.is_compiling():
            return _restyle_for_compiler(x, new_style, detach, eps)
        workspace, mean, std = _Measure.apply(x, eps, detach)
        new_mean, new_std = new_style(mean, std)
        scale = new_std / std
        return _Affine.apply(workspace, x, scale, new_mean - scale * mean)


def statistics(x: Tensor, eps: float = EPS) -> tuple[Tensor, Tensor]:
    """Return the B×C means and deviations that `restyle` would see, without gradient."""
    _, mean, std = _Measure.apply(x.detach(), eps, True)
    return mean, std


def statistics_dtype(x: Tensor) -> torch.dtype:
    """Return the dtype for maths on the statistics of `x`: its own, but at least fp32."""
    return torch.promote_types(x.dtype, torch.float32)


def _restyle_for_compiler(x: Tensor, new_style: StyleMap, detach: bool, eps: float) -> Tensor:
    """The same in plain operations, for torch.compile to fuse.

    It must not see the workspace: after a graph break in `new_style`, it gets that tensor's gradient wrong.
    """
    values = x.to(statistics_dtype(x))
    variance, mean = torch.var_mean(values.detach() if detach else values, _SPATIAL)
    std = (variance + eps).sqrt()
    new_mean, new_std = new_style(mean, std)
    return ((values - _per_channel(mean)) * _per_channel(new_std / std) + _per_channel(new_mean)).to(x.dtype)


class _Measure(torch.autograd.Function):
    """x → (workspace, μ, σ).

    The workspace stands in for x in the graph: `_Affine` sends its share of x's gradient back through it,
    and the statistics' share is added to that in place, where autograd would allocate a second tensor.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, eps: float, detach: bool) -> tuple[Tensor, Tensor, Tensor]:
        workspace = new_workspace(x, statistics_dtype(x))
        values = _widened(x, workspace)
        # Two passes, since E[x²] − μ² cancels. torch.var_mean is several times slower on a CPU.
        mean = values.mean(_SPATIAL)
        squares = torch.sub(values, _per_channel(mean), out=workspace).square_().sum(_SPATIAL)
        std = (squares / (x.shape[2] * x.shape[3] - 1) + eps).sqrt()

        ctx.detach, ctx.dtype = detach, x.dtype
        if detach:
            ctx.mark_non_differentiable(mean, std)
        else:
            ctx.save_for_backward(x, mean, std)
        return workspace, mean, std

    @staticmethod
    def backward(ctx: Any, grad_x: Tensor, grad_mean: Tensor, grad_std: Tensor) -> tuple[Tensor, None, None]:
        if not ctx.detach:
            x, mean, std = ctx.saved_tensors
            area = x.shape[2] * x.shape[3]
            # ∂μ/∂x = 1 / HW and ∂σ/∂x = (x − μ) / (σ·(HW − 1)): together, affine in x.
            slope = grad_std / (std * (area - 1))
            offset = grad_mean / area - slope * mean
            if torch.is_grad_enabled():
                grad_x = grad_x + x * _per_channel(slope) + _per_channel(offset)
            else:
                grad_x.addcmul_(x, _per_channel(slope)).add_(_per_channel(offset))
        return grad_x.to(ctx.dtype), None, None


class _Affine(torch.autograd.Function):
    """(workspace, x, a, b) → a·x + b, written over the workspace, through which x's gradient goes back."""

    @staticmethod
    def forward(ctx: Any, workspace: Tensor, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.strides, ctx.dtype = workspace.stride(), workspace.dtype
        ctx.save_for_backward(scale, x if any(ctx.needs_input_grad[2:]) else None)
        torch.addcmul(_per_channel(shift), _widened(x, workspace), _per_channel(scale), out=workspace)
        if x.dtype != workspace.dtype:
            return workspace.to(x.dtype)
        ctx.mark_dirty(workspace)
        return workspace

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor, None, Tensor | None, Tensor | None]:
        scale, x = ctx.saved_tensors
        grad_scale = grad_shift = None
        if torch.is_grad_enabled():
            values = grad_y.to(ctx.dtype)
            if x is not None:
                grad_scale, grad_shift = (values * x).sum(_SPATIAL), values.sum(_SPATIAL)
            return values * _per_channel(scale), None, grad_scale, grad_shift
        workspace = new_workspace(grad_y, ctx.dtype, ctx.strides)
        if x is not None:
            values = _widened(grad_y, workspace)
            grad_shift = values.sum(_SPATIAL)
            grad_scale = torch.mul(values, x, out=workspace).sum(_SPATIAL)
        torch.mul(_widened(grad_y, workspace), _per_channel(scale), out=workspace)
        return workspace, None, grad_scale, grad_shift


def _widened(values: Tensor, workspace: Tensor) -> Tensor:
    """Return `values` in the workspace's dtype, converting into the workspace to save an allocation."""
    return values if values.dtype == workspace.dtype else workspace.copy_(values)


def _per_channel(matrix: Tensor) -> Tensor:
    # A transposed B×C matrix would take the big channels-last pass off its vectorised kernel.
    return matrix.contiguous()[:, :, None, None]
