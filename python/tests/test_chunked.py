"""Zarr, tensorstore, Dask and xarray: read on several threads, and written through slices."""

import sys
import threading

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import tensorstore as ts
import tiled_gpu as tg
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from tiled_gpu import _objects, _results

X = np.random.default_rng(0).integers(-9, 9, (300, 14)).astype(np.float32)
SMALL = {"pinned_memory": 4096}


@pytest.fixture(autouse=True)
def small_panels(monkeypatch):
    monkeypatch.setattr(_objects, "_LEAST_PANEL_BYTES", 1000)
    monkeypatch.setattr(_objects, "_LEAST_STREAMING_BYTES", 100)
    monkeypatch.setattr(_objects.os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.setattr(_results, "_LEAST_SLICE_BYTES", 1000)
    monkeypatch.setattr(_results, "_MOST_SCRATCH_BYTES_IN_MEMORY", 1000)


def stored_by_zarr(path, matrix=X):
    return zarr.create_array(path, data=matrix, chunks=(25, 8), dimension_names=["row", "col"])


def stored_by_tensorstore(path, matrix=X):
    stored_by_zarr(path, np.vstack([matrix[:3], matrix]))
    return ts.open({"driver": "zarr3", "kvstore": f"file://{path}"}).result()[3:]


def stored_by_h5py(path, matrix=X):
    return h5py.File(path, "w").create_dataset("x", data=matrix, chunks=(25, 8), compression="gzip")


def opened_by_xarray(path, **options):
    xr.Dataset({"x": (["row", "col"], X)}).to_zarr(path, encoding={"x": {"chunks": (25, 8)}}, consolidated=False)
    return xr.open_zarr(path, consolidated=False, **options)["x"]


@pytest.mark.parametrize(
    "store",
    [
        stored_by_zarr,
        stored_by_tensorstore,
        opened_by_xarray,
        lambda path: opened_by_xarray(path, chunks=None),
        lambda path: da.from_zarr(stored_by_zarr(path)),
        lambda _: xr.DataArray(X),
    ],
)
def test_every_library_gives_the_same_matrix(tmp_path, store):
    source = store(tmp_path / "x.zarr")
    assert_array_equal(tg.copy(source, **SMALL), X)
    assert_array_equal(tg.gram(source, standardize=False, **SMALL), X.T @ X)
    assert_array_equal(tg.copy(tg.open(source)[270:20:-3, 2:].T, **SMALL), X[270:20:-3, 2:].T)


@pytest.fixture
def netcdf(tmp_path):
    """Frames that are packed into integers, with fill values, and with chunks that overhang the edges."""
    frames = np.where(X > 7, np.nan, X / 4).repeat(20, axis=1).reshape(300, 14, 20)
    packed = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 3, "_FillValue": -99}
    encoding = {"x": packed | {"zlib": True, "chunksizes": (160, 8, 20)}}
    dataset = xr.Dataset({"x": (["time", "lat", "lon"], frames)})
    dataset.to_netcdf(tmp_path / "x.nc", group="run", engine="netcdf4", encoding=encoding, unlimited_dims="time")
    return tmp_path / "x.nc"


def open_netcdf(path, **options):
    return xr.open_dataset(path, group="run", engine="netcdf4", **options)["x"]


@pytest.mark.parametrize(
    "opened",
    [
        open_netcdf,
        lambda path: open_netcdf(path, mask_and_scale=False),
        lambda path: open_netcdf(path).isel(time=slice(280, 10, -2), lat=9),
        lambda path: open_netcdf(path).isel(time=[7, 250, 3] * 9).transpose("lon", "time", "lat"),
        lambda path: xr.open_mfdataset([path] * 2, group="run", concat_dim="time", combine="nested")["x"] + 1,
    ],
)
def test_compressed_netcdf_is_read_without_the_lock_of_its_library(netcdf, opened, monkeypatch):
    expected, variable = opened(netcdf).values, opened(netcdf)
    with monkeypatch.context() as patch:
        patch.setattr(xr.backends.netCDF4_.NetCDF4ArrayWrapper, "_getitem", None)
        assert_array_equal(tg.copy(variable, **SMALL), expected, strict=True)
    assert_array_equal(variable.values, expected)


def test_xarray_reads_netcdf_itself_after_a_change_in_memory_or_without_h5py(netcdf, monkeypatch):
    changed = open_netcdf(netcdf)
    changed[5] = 1
    assert_array_equal(tg.copy(changed), changed.values)
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert_array_equal(tg.copy(open_netcdf(netcdf)), open_netcdf(netcdf).values)


def lazy(compute_chunk):
    def traced(chunk, block_id):
        compute_chunk(block_id[0])
        return chunk

    return da.from_array(X, chunks=(25, 14)).map_blocks(traced, meta=X[:0])


def test_chunks_are_computed_side_by_side_once_each_and_only_within_the_slice():
    computed, together = [], threading.Barrier(3, timeout=60)

    def compute_chunk(number):
        computed.append(number)
        if number in (4, 5, 6):
            together.wait()

    assert_array_equal(tg.sum(tg.open(lazy(compute_chunk))[:240], axis=0, **SMALL), X[:240].sum(0))
    assert sorted(computed) == list(range(10))


def test_a_long_step_reads_only_the_chunks_that_it_meets():
    computed = []
    assert_array_equal(tg.copy(tg.open(lazy(computed.append))[::100]), X[::100])
    assert sorted(computed) == [0, 4, 8]


def test_dasks_serial_scheduler_keeps_everything_on_the_callers_thread():
    threads = set()
    with dask.config.set(scheduler="synchronous"):
        assert tg.sum(lazy(lambda _: threads.add(threading.get_ident())), **SMALL) == X.sum()
    assert threads == {threading.get_ident()}


def test_an_exception_on_another_thread_reaches_the_caller_and_out_is_untouched(tmp_path):
    def compute_chunk(number):
        if number == 7:
            raise KeyError("the server has gone")

    out = stored_by_zarr(tmp_path / "out.zarr", -X)
    with pytest.raises(KeyError, match="the server has gone"):
        tg.copy(lazy(compute_chunk), out=out, **SMALL)
    assert_array_equal(out, -X)


@pytest.mark.parametrize("store", [stored_by_zarr, stored_by_tensorstore, stored_by_h5py])
def test_a_stored_array_as_out(tmp_path, store):
    out, eye = store(tmp_path / "out", np.zeros(X.shape)), np.eye(14)
    assert tg.copy(X, out=out) is out
    assert_array_equal(out, X)
    tg.matmul(X, eye, out=out, beta=2)
    assert_array_equal(out, 3 * X)
    tg.divide(out, 3, out=out)
    tg.add(X, X, out=out, dry_run=True)
    assert_array_equal(out, X)
    with pytest.raises(ValueError, match=r"the shape \(14, 300\), and out has \(300, 14\)"):
        tg.transpose(X, out=out)


def test_any_object_is_assigned_whole_chunks_and_a_read_only_one_is_refused(tmp_path):
    class Recorder:
        chunks, assigned = (25, 8), []

        def __setitem__(self, key, value):
            self.assigned.append((key[0], value.copy()))

    rows, parts = zip(*tg.copy(X, out=Recorder()).assigned, strict=True)
    assert rows == tuple(slice(top, top + 25) for top in range(0, 300, 25))
    assert_array_equal(np.vstack(parts), X)
    stored_by_zarr(tmp_path / "x.zarr")
    with pytest.raises(ValueError, match="read-only"):
        tg.copy(X, out=zarr.open_array(tmp_path / "x.zarr", mode="r"))
