"""What the Python layers cost: `tg.matmul` on NumPy arrays, and a Gram matrix through two Dask workers on one card.

Run it right after the scoreboard's `f32` section, which has the Rust library and a PyTorch loop on the same sizes. An
argument replaces n = 32,768. Every result is checked. It needs the wheel, Dask and Zarr.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import tiled_gpu as tg
import tiled_gpu.dask as td
import zarr
from distributed import Client, LocalCluster


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """The median of three calls after the first, and the last result."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


def check(product: Any, a: Any, b: Any) -> None:  # noqa: ANN401
    weights = tg.random(b.shape[1], seed=3)
    expected = a @ (b @ weights)
    assert np.abs(product @ weights - expected).max() <= 1e-4 * np.abs(expected).max()


def main() -> None:
    n = int(sys.argv[1]) if len(sys.argv) > 1 else 32_768
    engine = tg.Engine(device_memory=max(3 * n * n, 2 << 20), trace=False)
    a, b, c = (engine.random((n, n), seed=seed) for seed in range(3))
    assert engine.last_report is not None
    print("emulator: times on a CPU, not a GPU's" if engine.last_report["emulated"] else engine.last_report["device"])

    seconds, _ = timed(lambda: engine.matmul(a, b, out=c))
    check(c, a, b)
    print(f"tg.matmul, n = {n}, pageable f32: {2e-12 * n**3 / seconds:.3g} TFLOP/s")

    samples, budget = a.reshape(32 * n, n // 32), max(a.nbytes // 32, 2 << 20)
    cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        stored = zarr.create_array(folder, shape=samples.shape, chunks=(2 * n, n // 32), dtype="f4", compressors=None)
        stored[:] = samples
        spread, found = timed(td.gram(da.from_zarr(folder), device_memory=budget).compute)
    direct, own = timed(lambda: tg.gram(samples, device_memory=budget))
    for gram in (found, own):
        check(gram, samples.T, samples)
    print(f"gram of {samples.shape}: {spread:.3f} s from Zarr on two workers, {direct:.3f} s in one call from memory")


if __name__ == "__main__":
    main()
