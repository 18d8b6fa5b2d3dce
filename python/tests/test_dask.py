"""On a real cluster of worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import tiled_gpu as tg
import tiled_gpu.dask as td
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(1).integers(0, 9, (210, 50)).astype(np.float32)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


def test_products_and_transposes_of_a_zarr_array(client, tmp_path):
    zarr.create_array(tmp_path / "x", shape=X.shape, chunks=(40, 20), dtype=X.dtype)[:] = X + 1e6
    far, x = da.from_zarr(tmp_path / "x"), da.from_array(X, chunks=(40, 20))
    centered = X.astype(float) - X.astype(float).mean(0)
    gram = td.gram(far, center=True, dtype=np.float64, device_memory="2MiB").compute()
    assert_allclose(gram, centered.T @ centered, rtol=0, atol=1e-6)
    assert_array_equal(gram, gram.T)
    for found, expected in [
        (td.gram(x), X.T @ X),
        (td.transpose(x.astype(">f4")), X.T),
        (td.matmul(x.T, x.rechunk(33)), X.T @ X),
        (td.matmul(x, X[0]), X @ X[0]),
        (td.matmul(X[:, 0], x), X[:, 0] @ X),
    ]:
        assert found.shape == expected.shape
        assert_array_equal(found.compute(), expected, strict=True)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max", "norm"])
def test_reductions(client, name):
    reference = np.linalg.norm if name == "norm" else getattr(np, name)
    for cells, axis, keepdims in [(X, None, False), (X, 0, True), (X.astype(np.int8), -1, False), (X[:, 0], 0, False)]:
        chunks = ((100, 0, 110), (30, 20))[: cells.ndim]
        found = getattr(td, name)(da.from_array(cells, chunks=chunks), axis=axis, keepdims=keepdims)
        expected = reference(cells, axis=axis, keepdims=keepdims)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found.compute(), expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize("function", [td.mean, td.norm, td.gram, td.transpose, lambda x, **it: td.matmul(x, X.T, **it)])
def test_what_cannot_be_done_chunk_by_chunk_is_refused_at_once(function):
    x = da.from_array(X, chunks=(70, 50))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        function(x[x[:, 0] > 3])
    for argument in ("out", "outer", "subtract"):
        with pytest.raises(TypeError, match=argument):
            function(x, **{argument: True})


def test_a_worker_that_is_killed_in_mid_job_changes_nothing(client, tmp_path):
    def die_once(chunk, block_id=None):
        if block_id == (12, 0) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    x = da.from_array(X, chunks=(10, 50)).map_blocks(die_once, meta=X[:0, :0])
    assert_array_equal(td.gram(x).compute(), X.T @ X)
    assert (tmp_path / "killed").exists()


def test_partial_results_do_not_pile_up_along_the_inner_dimension(client):
    def most_held(chunks):
        x = da.random.default_rng(1).random((10 * chunks, 8), chunks=(10, 8))
        seen = x.map_blocks(count_held, meta=np.empty((0, 0)))
        da.compute(td.matmul(seen.T, seen), td.gram(seen))
        return max(client.run(lambda dask_worker: dask_worker.__dict__.pop("most_held", 0)).values())

    def count_held(chunk):
        from distributed import get_worker

        worker = get_worker()
        worker.most_held = max(getattr(worker, "most_held", 0), len(worker.data))
        return chunk

    assert 0 < most_held(200) < 60


def test_the_client_opens_no_gpu(client):
    x = da.from_array(X, chunks=100)
    for lazy in [
        *(f(x, device="cuda:99") for f in (td.var, td.gram, td.transpose)),
        td.matmul(x.T, x, device="cuda:99"),
    ]:
        with pytest.raises(RuntimeError, match="cuda:99"):
            lazy.compute()
    opened = tg._engine._open.cache_info()
    td.std(x), td.max(x), td.gram(x), td.transpose(x), td.matmul(x.T, x)
    assert tg._engine._open.cache_info() == opened
