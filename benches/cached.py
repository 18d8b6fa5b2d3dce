"""Reductions and thin products of a matrix that is all cached, beside PyTorch. It takes 16 GB of host memory.

    python benches/cached.py [headline] [products] [shapes] [types]

Ours are whole calls from Python, and PyTorch has its data on the card. A job's floor is the longest of three times: one
scan of the input at the rate of a device copy, the download of the result, and the arithmetic at the card's best rate.
Every result is checked by PyTorch in f64: a product entirely, and a reduction on its first results.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import tiled_gpu as tg
import torch
from iterative import timed

ROWS, COLS = 10_000_000, 384
BYTES = ROWS * COLS * 4
RUNS = 3

F32_FLOPS = 119e12
"""What the tensor cores sustain in a large product of f32, for the floor."""

Job: TypeAlias = Callable[[], Any]
Formula: TypeAlias = Callable[..., torch.Tensor]

PEERS: dict[str, Formula] = {
    "mean": torch.mean,
    "std": partial(torch.std, correction=0),
    "sum": torch.sum,
    "norm": torch.linalg.vector_norm,
    "max": torch.amax,
    "argmin": torch.argmin,
}


class Bench:
    """Holds the host's memory for every matrix, and the rates from which the floors follow."""

    def __init__(self) -> None:
        self.memory = np.empty(BYTES, np.uint8)
        source, target = torch.empty((2, 1 << 30), dtype=torch.uint8, device="cuda")
        pinned = torch.empty(1 << 27, dtype=torch.uint8, pin_memory=True)
        self.scan_rate = 2 * source.nbytes / timed(lambda: target.copy_(source), 5)[0]
        self.download_rate = pinned.nbytes / timed(lambda: pinned.copy_(source[: len(pinned)]), 5)[0]
        print(f"a scan runs at {self.scan_rate / 1e9:.0f} GB/s, and a download at {self.download_rate / 1e9:.0f} GB/s")

    @contextmanager
    def cached(self, dtype: str, cols: int) -> Iterator[tuple[tg.Cache, torch.Tensor]]:
        """Random data of about `BYTES`, as our cache and as a tensor."""
        rows = BYTES // np.dtype(dtype).itemsize // cols
        tensor = torch.empty((rows, cols), dtype=getattr(torch, dtype), device="cuda")
        tensor = tensor.normal_(1) if tensor.is_floating_point() else tensor.random_(0, 100)
        array = self.memory[: tensor.nbytes].view(dtype).reshape(rows, cols)
        tg.copy(tensor, out=array)
        with tg.cache(array) as cache:
            assert cache.cached_bytes >= array.nbytes
            yield cache, tensor

    def report(self, name: str, x: torch.Tensor, ours: Job, peer: Job | None, flops: float = 0) -> torch.Tensor:
        """Times both, prints a line, and returns our result."""
        seconds, _, result = timed(ours, RUNS)
        floor = max(x.nbytes / self.scan_rate, np.asarray(result).nbytes / self.download_rate, flops / F32_FLOPS)
        beside = f", PyTorch {timed(peer, RUNS)[0] * 1e3:.1f} ms" if peer else ""
        print(f"{name:44} {seconds * 1e3:6.1f} ms, {floor / seconds:.2f} of the floor{beside}", flush=True)
        return torch.as_tensor(np.asarray(result)).cuda().double()

    def reduction(self, cache: tg.Cache, x: torch.Tensor, statistic: str, axis: int | None) -> None:
        name = f"{statistic}, axis {axis}, {' x '.join(map(str, x.shape))} {cache.dtype}"
        peer = partial(PEERS[statistic], x, dim=axis) if x.dtype == torch.float32 else None
        found = self.report(name, x, partial(getattr(tg, statistic), cache, axis=axis), peer)
        if axis is None:
            of_pieces = torch.stack([PEERS[statistic](piece.double()) for piece in x.flatten().chunk(16)])
            expected = PEERS[statistic](of_pieces)
        else:
            count = min(1000, max(1, (1 << 26) // x.shape[axis]), len(found))
            found, expected = found[:count], PEERS[statistic](x.narrow(1 - axis, 0, count).double(), dim=axis)
        torch.testing.assert_close(found, expected.double(), rtol=2e-7, atol=0)

    def all_reductions(self, cache: tg.Cache, x: torch.Tensor) -> None:
        for axis in (0, 1):
            for statistic in PEERS:
                self.reduction(cache, x, statistic, axis)
        for statistic in ("sum", "norm", "max"):
            self.reduction(cache, x, statistic, None)

    def product(self, name: str, x: torch.Tensor, ours: Job, formula: Formula, flops: float) -> None:
        """`formula` gives the product for some rows of the matrix."""
        found = self.report(name, x, ours, partial(formula, x), flops)
        parts = [formula(rows.double()) for rows in x.chunk(16)]
        expected = torch.cat(parts) if len(found) == len(x) else torch.stack(parts).sum(0)
        assert (found - expected).abs().max() < 1e-4 * expected.abs().max()


def gram_times(q: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return x.T @ (x @ q.to(x.dtype))


def gram_matmul(bench: Bench, cache: tg.Cache, x: torch.Tensor, width: int) -> None:
    q = torch.randn(x.shape[1], width, device="cuda")
    name, ours = f"gram_matmul, Q of {len(q)} x {width}", partial(tg.gram_matmul, cache, q.cpu().numpy())
    bench.product(name, x, ours, partial(gram_times, q), 4 * x.numel() * width)


def products(bench: Bench, cache: tg.Cache, x: torch.Tensor) -> None:
    v = torch.randn(COLS, device="cuda")
    bench.product("A v", x, partial(tg.matmul, cache, v.cpu().numpy()), lambda x: x @ v.to(x.dtype), 2 * x.numel())
    bench.product("gram", x, partial(tg.gram, cache), lambda x: x.T @ x, x.numel() * COLS)
    for width in (16, 128):
        gram_matmul(bench, cache, x, width)


def main(sections: list[str]) -> None:
    bench = Bench()
    with bench.cached("float32", COLS) as (cache, x):
        if "headline" in sections:
            bench.all_reductions(cache, x)
        if "products" in sections:
            products(bench, cache, x)
    for dtype in ("uint8", "float16", "float64", "int32") if "types" in sections else ():
        with bench.cached(dtype, COLS) as (cache, x):
            bench.all_reductions(cache, x)
    for cols in (5, 1001, 1_000_000) if "shapes" in sections else ():
        with bench.cached("float32", cols) as (cache, x):
            for axis in (0, 1) if cols > 5 else (0,):
                bench.reduction(cache, x, "std", axis)
    for cols in (128, 768, 1001, 4096) if "shapes" in sections else ():
        with bench.cached("float32", cols) as (cache, x):
            gram_matmul(bench, cache, x, 12)


if __name__ == "__main__":
    main(sys.argv[1:] or ["headline", "products", "types", "shapes"])
