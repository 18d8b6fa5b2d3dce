"""Asks h5py where a dataset lies in its file, so that all the staging threads can read and decompress it."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import name_of
from ._libraries import element_type, is_instance

_LEAST_BYTES_PER_CHUNK = 16 << 10
"""Listing a file's chunks pays only if the call reads this much for each chunk. With less, h5py would be faster."""

_MOST_CHUNKS_ACROSS = 256
"""With more chunks side by side, a block would get too short a run from each chunk."""

_FILTER_SLOWDOWN = 16
"""h5py reads a compressed chunk about this many times slower, so smaller chunks and more of them side by side pay."""

_MOST_BYTES_IN_ROW_OF_CHUNKS = 1 << 30
"""A pass over compressed chunks holds a whole row of decoded chunks in memory."""

_GZIP, _SHUFFLE = 1, 2
"""HDF5's numbers for the filters that the engine can undo."""


class ChunkGrid(NamedTuple):
    """Where a dataset's chunks lie in its file, and how they are stored. The lists have the chunks in C order."""

    dtype: str
    big_endian: bool
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    offsets: list[int]
    filters: tuple[bool, bool, list[int]] | None
    """Whether the chunks are shuffled, whether they are deflated, and the size of each in the file."""


def is_dataset(source: object) -> bool:
    return is_instance(source, "h5py", "Dataset")


def has_a_writer(dataset: Any) -> bool:
    """Whether this process or another may be writing the dataset's file."""
    return bool(dataset.file.mode != "r" or dataset.file.swmr_mode)


def chunks_of(dataset: Any, elements_read: int, is_for_cache: bool) -> _native.Chunks | None:
    """Gives None for any other object, and for a dataset that only h5py can read, or that h5py reads faster."""
    # By the time that a later call uses a cache, a writer may have moved the chunks.
    if (
        not is_dataset(dataset)
        or (is_for_cache and has_a_writer(dataset))
        or not (grid := grid_of(dataset, elements_read))
    ):
        return None
    descriptor, name = dataset.file.id.get_vfd_handle(), f"{dataset.file.filename}:{dataset.name}"
    return _native.Chunks(descriptor, name, grid, has_a_writer(dataset))


def grid_of(dataset: Any, elements_read: int) -> ChunkGrid | None:
    """Gives None for a dataset that only h5py can read, or that h5py reads faster."""
    if not _is_stored_as_numpy_would(dataset):
        return None
    # HDF5 holds back what was written last.
    if dataset.file.mode != "r":
        dataset.file.flush()
    extents = _extent_of_all(dataset) if dataset.chunks is None else _extents_of_chunks(dataset, elements_read)
    if extents is None:
        return None
    (offsets, sizes), codes = extents.reshape(-1, 2).T.tolist(), _filters(dataset)
    filters = (_SHUFFLE in codes, _GZIP in codes, sizes) if codes else None
    dtype, chunk_shape = name_of(element_type(dataset)), dataset.chunks or dataset.shape
    return ChunkGrid(dtype, not dataset.dtype.isnative, dataset.shape, chunk_shape, offsets, filters)


def _filters(dataset: Any) -> list[int]:
    """The filters that the writer applied, in their order."""
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(number)[0] for number in range(properties.get_nfilters())]


def _is_stored_as_numpy_would(dataset: Any) -> bool:
    """Whether the dataset lies in one ordinary file, with no conversion and no filter but shuffle and gzip."""
    h5py = sys.modules["h5py"]
    return (
        # A subclass may slice in its own way.
        type(dataset) is h5py.Dataset
        and dataset.ndim > 0
        and dataset.size > 0
        and dataset.file.driver == "sec2"
        and _filters(dataset) in ([], [_GZIP], [_SHUFFLE], [_SHUFFLE, _GZIP])
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
    )


def _extent_of_all(dataset: Any) -> NDArray[np.int64] | None:
    """The offset and the size. A dataset has no offset if it is virtual, external, compact or not yet written."""
    is_written = dataset.id.get_storage_size() == dataset.nbytes and not dataset.external
    offset = dataset.id.get_offset() if is_written else None
    return None if offset is None else np.array([offset, dataset.nbytes])


def _extents_of_chunks(dataset: Any, elements_read: int) -> NDArray[np.int64] | None:
    """The offset and the size of each chunk, with the chunks in C order."""
    grid = [-(-length // chunk) for length, chunk in zip(dataset.shape, dataset.chunks, strict=True)]
    across, itemsize = math.prod(grid[1:]), dataset.dtype.itemsize
    slowdown = _FILTER_SLOWDOWN if _filters(dataset) else 1
    pays = math.prod(grid) * _LEAST_BYTES_PER_CHUNK <= elements_read * itemsize * slowdown
    fits = not _filters(dataset) or across * math.prod(dataset.chunks) * itemsize <= _MOST_BYTES_IN_ROW_OF_CHUNKS
    # Some releases of HDF5 list wrong places after a user block, or if a later axis can grow.
    can_be_listed = dataset.file.userblock_size == 0 and dataset.maxshape[1:] == dataset.shape[1:]
    can_be_listed &= hasattr(dataset.id, "chunk_iter")
    if not (pays and fits and across <= _MOST_CHUNKS_ACROSS * slowdown and can_be_listed):
        return None
    found: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(
        lambda chunk: found.append((chunk.byte_offset, chunk.size, chunk.filter_mask, *chunk.chunk_offset))
    )
    table = np.array(found, np.int64).reshape(-1, 3 + dataset.ndim)
    # A writer in another process may have appended chunks. A chunk that was never written stands for the fill value.
    places, skipped_filters, corners = np.split(table[(table[:, 3:] < dataset.shape).all(axis=1)], [2, 3], axis=1)
    if len(places) != math.prod(grid) or skipped_filters.any():
        return None
    extents = np.empty((*grid, 2), np.int64)
    extents[tuple((corners // dataset.chunks).T)] = places
    return extents
