"""A Gram matrix of a Zarr array on two Dask workers that share one card, beside one direct call. Both are checked.

An argument replaces the 1,048,576 rows.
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

COLS = 1024
CHUNKS = 16


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """The median of three calls after the first, and the last result."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1 << 20
    samples, weights = tg.random((rows, COLS), seed=1), tg.random(COLS, seed=2)
    budget = max(samples.nbytes // (2 * CHUNKS), 2 << 20)
    cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        chunks = (rows // CHUNKS, COLS)
        zarr.create_array(folder, shape=samples.shape, chunks=chunks, dtype="f4", compressors=None)[:] = samples
        stored = da.from_zarr(folder)
        spread, found = timed(td.gram(stored, device_memory=budget).compute)
        reading, _ = timed(stored.map_blocks(lambda chunk: chunk[:1].copy(), chunks=(1, COLS)).compute)
    engine = tg.Engine(device_memory=budget)
    direct, own = timed(lambda: engine.gram(samples))

    expected = samples.T @ (samples @ weights)
    assert all(np.abs(gram @ weights - expected).max() <= 1e-4 * np.abs(expected).max() for gram in (found, own))
    assert engine.last_report is not None
    device = "the emulator, a CPU" if engine.last_report["emulated"] else engine.last_report["device"]
    print(f"gram of {rows} x {COLS} in {budget >> 20} MiB of {device}: {direct:.3f} s in one call from memory")
    print(f"  {spread:.3f} s from Zarr on two workers, who take {reading:.3f} s only to read the chunks")


if __name__ == "__main__":
    main()
