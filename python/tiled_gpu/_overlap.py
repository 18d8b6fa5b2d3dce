"""Whether an `out` shares cells with another matrix: in memory, or through two mappings of one file."""

import mmap
import os
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from . import _native
from ._matrices import Array, Described, Matrix, NativeBytes, caches
from ._objects import Reader
from ._opened import Part

_MOST_OVERLAP_WORK = 100_000


@dataclass(frozen=True)
class _Mapping:
    """The mapping of a file that holds some address."""

    file: tuple[bytes, bytes]
    """The device and the inode."""
    origin: int
    """The address at which the file's first byte would be."""
    is_shared: bool


def check_overlap(outs: Sequence[Matrix | str], inputs: Sequence[Described | None], in_place: bool) -> bool:
    """Raises if one of `outs` overlaps another matrix. Returns whether one of them is a mapped file.

    With `in_place`, it may be the very same cells as an input. A path overlaps nothing: it is replaced only at the end.
    """
    written = [out.array for out in outs if isinstance(out, Matrix) and out.array is not None and out.array.size]
    # Of an object only the whole array is known, so no part of it counts as the very same cells.
    arrays = [(array, in_place and isinstance(own, Matrix)) for own in inputs if (array := _array_of(own)) is not None]
    cached = [held.source for held in list(caches)]
    files = [part.base for part in (*inputs, *cached) if isinstance(part, Part) and isinstance(part.base, _native.File)]
    held_arrays = [array for array in map(_array_of, cached) if array is not None]
    writes_a_mapping = False
    for number, out in enumerate(written):
        # Writes to a private mapping never reach its file.
        mapping = own if (own := _mapping_of(out)) and own.is_shared else None
        writes_a_mapping |= mapping is not None
        if any(_may_share_cells(out, _seen_through(mapping, other)) for other in held_arrays):
            raise ValueError("out overlaps an array that is cached\nhelp: close the cache, or write to a new array")
        is_an_input_file = mapping and any(_is_mapped_by(mapping, file) for file in files)
        others = [other for other, may_be_out in arrays if not (may_be_out and _cells(other) == _cells(out))] + written[
            :number
        ]
        if is_an_input_file or any(_may_share_cells(out, _seen_through(mapping, other)) for other in others):
            raise ValueError("out overlaps another of the matrices\nhelp: write to a new array, or to a path")
    return writes_a_mapping


def overlaps_itself(array: Array) -> bool:
    extent = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and array.size > 0 and stride < extent:
            return True
        extent += stride * (length - 1)
    return False


def _array_of(matrix: Described | None) -> Array | None:
    """The array that holds its cells: also one that is read as an object, as for the other byte order."""
    if isinstance(matrix, Part) and isinstance(matrix.base, Reader) and isinstance(matrix.base.source, np.ndarray):
        return matrix.base.source
    return matrix.array if isinstance(matrix, Matrix) else None


def _cells(array: Array) -> object:
    return array.ctypes.data, array.itemsize, array.shape, array.strides


def _may_share_cells(out: Array, other: Array) -> bool:
    try:
        return bool(np.shares_memory(out, other, _MOST_OVERLAP_WORK))  # type: ignore[arg-type]
    except RuntimeError:
        return True


def _seen_through(mapping: _Mapping | None, array: Array) -> Array:
    """If the array maps the same file: one, never to be read, whose cells have their addresses in `mapping`."""
    if mapping is None or (own := _mapping_of(array)) is None or own.file != mapping.file:
        return array
    address = array.ctypes.data - own.origin + mapping.origin
    layout = {"shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__={"version": 3, "data": (address, True), **layout}))


def _is_mapped_by(mapping: _Mapping, file: _native.File) -> bool:
    """On an overlay or btrfs, `stat` gives another device than a mapping names. So shards go by their inodes alone."""
    if (descriptor := file.fileno()) is None:
        return int(mapping.file[1]) in file.inodes()
    if not os.fstat(descriptor).st_size:
        return False
    own = _mapping_of(np.frombuffer(mmap.mmap(descriptor, 1, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8))
    return own is not None and own.file == mapping.file


def _mapping_of(array: Array) -> _Mapping | None:
    """Only the system knows: a plain mmap, a tensor or shared memory does not say which file it maps."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if owner.flags.owndata or isinstance(owner.base, NativeBytes):
        return None
    address = array.ctypes.data
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            span, permissions, offset, device, inode, name = (*line.split(), b"")[:6]
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            # A driver's mappings of its device, as of pinned memory, are distinct whatever their offsets.
            is_file = name.startswith(b"/dev/shm/") or (name.startswith(b"/") and not name.startswith(b"/dev/"))
            if start <= address < end and is_file:
                return _Mapping((device, inode), start - int(offset, 16), permissions.endswith(b"s"))
    return None
