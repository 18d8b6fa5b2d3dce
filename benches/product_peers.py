"""Times the product of two .npy files as a PyTorch loop over blocks, and on the CPU. Prints JSON for the scoreboard."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

# Three such blocks are a quarter of the three matrices at n = 32,768: the same budget as the others have.
BLOCK = 16_384
CPU_ROWS = 512

Product = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], object]


def block_loop(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    for rows, band in zip(a.split(BLOCK), c.split(BLOCK), strict=True):
        for cols, target in zip(b.split(BLOCK, 1), band.split(BLOCK, 1), strict=True):
            sums = torch.zeros(target.shape, dtype=c.dtype, device="cuda")
            for left, right in zip(rows.split(BLOCK, 1), cols.split(BLOCK), strict=True):
                sums.addmm_(left.cuda(), right.cuda())
            target.copy_(sums)


def on_cpu(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    np.matmul(a.numpy(), b.numpy(), out=c.numpy())


def measure(product: Product, a: torch.Tensor, b: torch.Tensor) -> tuple[float, list[float]]:
    c, seconds = torch.zeros(len(a), b.shape[1], dtype=a.dtype), []
    for _ in range(3):
        start = time.perf_counter()
        product(a, b, c)
        seconds.append(time.perf_counter() - start)
    weights = torch.randn(b.shape[1], dtype=a.dtype)
    expected = a @ (b @ weights)
    assert (c @ weights - expected).abs().max() <= 1e-4 * expected.abs().max()
    return 2e-12 * c.numel() * len(b), seconds


def main() -> None:
    a, b = (torch.from_numpy(np.load(path)) for path in sys.argv[1:3])
    peers = [
        ("PyTorch block loop, pageable", *measure(block_loop, a, b)),
        ("NumPy on the CPU", *measure(on_cpu, a[:CPU_ROWS], b)),
    ]
    print(json.dumps(peers))


if __name__ == "__main__":
    main()
