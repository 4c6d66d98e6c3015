"""Adds one to a vector in Triton, by a bare launch and as an operator."""

import torch
import triton
import triton.language as tl


@triton.jit
def _add_one(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) + 1, mask=i < n)


def bare(x: torch.Tensor) -> torch.Tensor:
    y, n = torch.empty_like(x), x.shape[0]
    _add_one[((n + 255) // 256,)](x, y, n, BLOCK=256)
    return y


@torch.library.triton_op("baseline::add_one", mutates_args=())
def operator(x: torch.Tensor) -> torch.Tensor:
    y, n = torch.empty_like(x), x.shape[0]
    torch.library.wrap_triton(_add_one)[((n + 255) // 256,)](x, y, n, BLOCK=256)
    return y
