"""Reads blocks of anything that has `shape`, `dtype` and slicing, such as a dataset of h5py or an array of Zarr."""

import math
import operator
import os
import threading
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from ._dtypes import name_of
from ._libraries import chunk_edges, element_type, indexed_from_zero, is_instance, is_thread_safe
from ._memory import MASK_REFUSAL, Array

_MOST_KEPT_BYTES = 256 << 20
"""The limit on the decoded chunks that a reader keeps for the blocks that follow."""

_MOST_KEPT_BLOCKS = 256

_MOST_BYTES_AHEAD = 2 << 30
"""The limit on the row panels that other threads read ahead. It gives 16 cores one of Dask's usual chunks each."""

_LEAST_PANEL_BYTES = 16 << 20
"""A row panel that is read ahead has at least this many bytes, so that the cost of a call into its library is small."""

_LEAST_STREAMING_BYTES = 256 << 10
"""A block of this size shows that a job goes through the rows. A smaller block may be one of a few scattered rows."""

_PACKED_HELP = """
help: the variable is packed, and netCDF4 unpacks it as it is read; open its file with xarray.open_dataset, and pass \
the variable from there"""

Block: TypeAlias = tuple[range, ...]


def can_be_sliced(source: object) -> bool:
    """A pandas series has all three attributes too, but takes its slices by label."""
    return all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__")) and not hasattr(source, "iloc")


class Reader:
    """Serves one call or one cache. It reads whole chunks and keeps the latest, so a pass decodes each chunk once.

    If the object's library is thread-safe, other threads read the next row panels meanwhile, but only up to the end of
    the indices that are `wanted` along each axis. Any other object is read on the caller's thread alone.
    """

    def __init__(self, source: Any, wanted: Block = ()) -> None:
        if is_instance(source, "xarray", "DataArray", "Variable"):
            from ._netcdf import with_own_reader  # That module imports xarray.

            source = with_own_reader(source)
        self.source, self._element = indexed_from_zero(source), element_type(source)
        self.dtype = name_of(self._element)
        self.shape = tuple(map(operator.index, source.shape))
        self._edges = chunk_edges(source, self.shape)
        self._kept: deque[tuple[Block, Array]] = deque(maxlen=_MOST_KEPT_BLOCKS)
        self._ahead: dict[Block, Future[Array]] = {}
        self._thread_count = len(os.sched_getaffinity(0)) if is_thread_safe(source) else 0
        self._threads: ThreadPoolExecutor | None = None
        # Calls on several threads may share a cache's reader.
        self._reading = threading.RLock()
        self.checksums: dict[Block, int] | None = None
        """If this is a dictionary, it records each block that is read, for `has_changed`."""

        # The engine goes along a source's first axis. If a row of chunks is too large to keep, a column may not be.
        self.is_transposed = False
        if len(self._edges) == 2 and all(self.shape):
            tall, wide = (edges[bisect_right(edges, 0)] for edges in self._edges)
            row, column = tall * self.shape[1], wide * self.shape[0]
            if row * self._element.itemsize > _MOST_KEPT_BYTES and column < row:
                self.is_transposed, self.shape, self._edges = True, self.shape[::-1], self._edges[::-1]
        rows = wanted[-1 if self.is_transposed else 0] if wanted else range(0)
        self._last_wanted_row = max(rows[0], rows[-1]) if rows else -1

    def read(self, indices: Sequence[tuple[int, int, int]]) -> Array:
        """Takes each axis's first index, count and step, and gives the block's bytes in C order."""
        block = tuple(range(first, first + (count - 1) * step + 1, step) for first, count, step in indices)
        with self._reading:
            is_widened = self._edges and not any(map(_skips_chunks, block, self._edges))
            return _bytes_of(self._from_chunks(block) if is_widened else self._sliced(block))

    def has_changed(self) -> bool:
        """Reads every recorded block again, and tells whether any of them differs."""
        with self._reading:
            recorded = (self.checksums or {}).items()
            return any(zlib.crc32(_bytes_of(self._sliced(block)).data) != checksum for block, checksum in recorded)

    def _from_chunks(self, block: Block) -> Array:
        (rows, *rest), parts = block, []
        while rows:
            held, array = self._holding((rows, *rest))
            taken = range(rows.start, min(rows.stop, held[0].stop), rows.step)
            parts.append(array[tuple(map(_within, (taken, *rest), held))])
            rows = rows[len(taken) :]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _holding(self, block: Block) -> tuple[Block, Array]:
        """Finds or reads a block that contains the first rows of `block`. Gives its indices and its elements."""
        for held, array in self._kept:
            if _starts_within(block, held):
                return held, array
        ahead = [own for own in self._ahead if _starts_within(block, own)]
        held = ahead[0] if ahead else self._unread_chunks(block)
        needed = self._size(held)
        if needed > (_MOST_BYTES_AHEAD if self._thread_count else _MOST_KEPT_BYTES):
            return block, self._sliced(block)
        # The staging threads may still ask for the end of the latest panel, however large that panel is.
        fewest_kept = 1 if self._thread_count else 0
        while len(self._kept) > fewest_kept and needed + sum(own.nbytes for _, own in self._kept) > _MOST_KEPT_BYTES:
            self._kept.popleft()
        future = self._ahead.pop(held, None)
        if self._thread_count and (future or self._size(block) >= _LEAST_STREAMING_BYTES):
            self._read_ahead(held)
        self._kept.append((held, future.result() if future else self._sliced(held)))
        return self._kept[-1]

    def _started(self) -> list[Block]:
        """The blocks that have been read and kept, or are being read ahead."""
        return [*(held for held, _ in self._kept), *self._ahead]

    def _unread_chunks(self, block: Block) -> Block:
        """The whole chunks around `block`, but only down to the next rows that have been started."""
        rows, *rest = map(_whole_chunks, block, self._edges, self.shape)
        # The staging threads ask a little out of order, so later rows may be here already.
        starts = [own[0].start for own in self._started() if all(map(_covers, own[1:], block[1:]))]
        return range(rows.start, min([rows.stop, *(start for start in starts if start > block[0].start)])), *rest

    def _read_ahead(self, panel: Block) -> None:
        """Gives each idle thread one of the row panels that follow `panel`."""
        self._threads = self._threads or ThreadPoolExecutor(self._thread_count, "tiled reader")
        columns = panel[1:]
        least_rows = -(-_LEAST_PANEL_BYTES // self._size(columns))
        while len(self._ahead) < self._thread_count and (top := panel[0].stop) <= self._last_wanted_row:
            following = (range(top, min(top + least_rows, self._last_wanted_row + 1)), *columns)
            if started := next((own for own in self._started() if _starts_within(following, own)), None):
                panel = started
                continue
            panel = self._unread_chunks(following)
            if sum(map(self._size, [panel, *self._ahead])) > _MOST_BYTES_AHEAD:
                return
            self._ahead[panel] = self._threads.submit(self._sliced, panel)

    def _size(self, block: Block) -> int:
        return math.prod(map(len, block)) * self._element.itemsize

    def _sliced(self, block: Block) -> Array:
        key = tuple(slice(axis.start, axis.stop, axis.step if axis.step > 1 else None) for axis in block)
        found = self.source[key[::-1] if self.is_transposed else key]
        # Dask drops the mask when NumPy converts a lazy slice, and keeps it when the slice is computed.
        array = np.asanyarray(found.compute() if hasattr(found, "compute") else found)
        array, expected = array.T if self.is_transposed else array, tuple(map(len, block))
        if array.shape != expected or not np.can_cast(array.dtype, self._element):
            kind, given = type(self.source).__name__, f"{array.shape} of {array.dtype}"
            advice = _PACKED_HELP if hasattr(self.source, "set_auto_scale") else ""
            raise TypeError(f"a slice of this {kind} should be {expected} of {self._element}, and is {given}{advice}")
        if np.ma.is_masked(array):
            raise TypeError(MASK_REFUSAL)
        array = np.asarray(array, self._element)
        if self.checksums is not None and block not in self.checksums:
            self.checksums[block] = zlib.crc32(_bytes_of(array).data)
        return array


def _bytes_of(array: Array) -> Array:
    return array.ravel().view(np.uint8)


def _whole_chunks(indices: range, edges: Sequence[int], length: int) -> range:
    return range(edges[bisect_right(edges, indices.start) - 1], min(edges[bisect_left(edges, indices.stop)], length))


def _skips_chunks(indices: range, edges: Sequence[int]) -> bool:
    """Whether the step is longer than a chunk, so that widening the indices would read chunks that are not needed."""
    return len(indices) > 1 and indices.step > edges[bisect_right(edges, 0)]


def _covers(held: range, indices: range) -> bool:
    return held.start <= indices.start and indices.stop <= held.stop


def _starts_within(block: Block, held: Block) -> bool:
    """Whether `held` contains the first row of `block`."""
    return block[0].start in held[0] and all(map(_covers, held[1:], block[1:]))


def _within(indices: range, held: range) -> slice:
    """Where `indices` lie among the `held` indices, which are either adjacent or the very same indices."""
    return slice(indices.start - held.start, indices.stop - held.start, indices.step) if held.step == 1 else slice(None)
