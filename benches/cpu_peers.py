"""Prints, as JSON, how many GB/s of a .npy file's first rows NumPy and PyTorch get through on the CPU."""

import json
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

# 2 GiB at 1024 columns: far beyond any cache, so the rate is that of any length.
ROWS = 1 << 19


def jobs(library: ModuleType, cells: NDArray[np.float32]) -> dict[str, Callable[[], Any]]:
    def centered_gram() -> object:
        centered = a - a.mean(0)
        return centered.T @ centered

    a = library.asarray(cells)
    out = library.empty_like(a)
    return {
        "reduce": lambda: a.mean(0),
        "reduce_rows": lambda: a.mean(1),
        "matvec": lambda: a @ a[0],
        "gram": lambda: a.T @ a,
        "gram_centered": centered_gram,
        "map": lambda: library.subtract(a, a[0], out=out),
        "stencil": lambda: 0.5 * a[1:-1, 1:-1] + 0.125 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]),
    }


def fastest(job: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), np.asarray(result)[-1024:]


def main() -> None:
    a = np.array(np.load(sys.argv[1], mmap_mode="r")[:ROWS])
    rates: dict[str, dict[str, float]] = {"NumPy": {}, "PyTorch": {}}
    of_torch = jobs(torch, a)
    for name, job in jobs(np, a).items():
        (first, expected), (second, found) = fastest(job), fastest(of_torch[name])
        assert np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max(), name
        rates["NumPy"][name], rates["PyTorch"][name] = (round(a.nbytes / 1e9 / it, 1) for it in (first, second))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
