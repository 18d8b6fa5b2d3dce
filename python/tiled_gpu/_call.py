"""One call of an operation: it describes the inputs to the engine, finds room for the results, and runs the job."""

import functools
import math
import operator
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np

from . import _native
from ._changes import Watch
from ._dtypes import DType, name_of, numpy_dtype
from ._engine import Keywords, Options, Report, Settings, engine_for, flag, real, settings_of, warn
from ._hdf5 import chunks_of
from ._memory import InMemory, Source
from ._objects import Reader
from ._opened import MOVING_STEPS, Opened, Prepared, Step, in_memory, is_path, open
from ._overlap import check_outputs
from ._results import assign_slices, destination, map_new_file, mark_written, takes_slices
from ._sparse import Sparse

_SECONDS_BETWEEN_PROGRESS = 0.05

Input: TypeAlias = tuple[Any, list[Step]]
"""An input as the native half takes it: a source, and its steps in order."""


@dataclass(eq=False)
class Held:
    """What a cache shares with its transposes and its slices."""

    native: _native.Cache
    sources: list[object] | None
    """What the engine reads the matrix from. It is None once the cache is closed."""
    dtype: str
    engine: _native.Engine
    options: Options
    watch: Watch


open_caches: "weakref.WeakSet[Held]" = weakref.WeakSet()


class Call:
    """An operation makes one of these, describes its inputs with it, and lets it run the native request."""

    def __init__(self, keywords: Keywords | Options, dtype: DType = None) -> None:
        own: dict[str, Any] = dict(keywords)
        given = {name: own.pop(name, None) for name in ("missing", "subtract", "divide")}
        self.steps = [(name, value) for name, value in given.items() if value is not None]
        if flag("standardize", own.pop("standardize", False)):
            self.steps.append(("standardize", None))
        self.options = cast(Options, own)
        self.dtype = None if dtype is None else name_of(dtype)
        self.precision = str(own.get("precision", "full"))
        """The precision that this call names, whatever its cache's options are."""
        self.sources: list[object] = []
        self.caches: list[Held] = []
        self.is_for_cache = False
        """Whether the inputs will serve later calls too."""
        self.reads_out = False
        """Whether the result depends on what `out` holds."""
        self._moves_elements = False

    def prepared(self, source: Source, *, may_be_literal: bool = False, skips_missing: bool = False) -> Input:
        """Describes an input that the keywords `missing`, `subtract`, `divide` and `standardize` apply to.

        Unless the operation `skips_missing` values, they take their columns' stored means before a shift or a scale.
        """
        source, steps = self.input(source, may_be_literal)
        own = [self._step(*step) for step in self.steps]
        if len(own) > 1 and own[0][0] == "missing" and own[-1][0] != "standardize" and not skips_missing:
            own.insert(1, ("fill_with_means", None))
        return source, steps + own

    def input(self, source: Source, may_be_literal: bool = False) -> Input:
        """A Python number that is a literal never widens the result's type. Otherwise it has NumPy's type."""
        # A 64-bit integer that a float would round becomes an array.
        is_long_integer = type(source) is int and -(2**63) <= source < 2**64 and float(source) != source
        if may_be_literal and type(source) in (bool, int, float) and not is_long_integer:
            return float(source), []
        input_dtype = self.options.get("input_dtype")
        if not isinstance(source, Opened) and (array := in_memory(source, input_dtype == "bf16")):
            self.sources.append(array)
            return array, []
        return self._opened(open(source, input_dtype=input_dtype))

    def _step(self, name: str, argument: Any) -> Step:
        self._moves_elements |= name in MOVING_STEPS
        if name in ("add", "subtract", "multiply", "divide", "fill"):
            return name, self.input(argument, may_be_literal=True)
        if name == "select":
            return name, (argument[0], in_memory(argument[1]))
        return name, real(name, argument) if name == "missing" else argument

    def _opened(self, opened: Opened) -> Input:
        base, indices, axes = opened._base, opened._indices, opened._axes
        if isinstance(base, InMemory):
            # A tensor may have been given other memory since it was opened.
            base = base if base.tensor is None else in_memory(base.tensor) or base
            # NumPy takes the slices, so that the check for overlaps sees only the elements that are read.
            key: Any = (*(slice(*_bounds(at)) for at in indices), ...)
            dropped = tuple(axis for axis in range(len(indices)) if axis not in axes)
            layout = (base.layout if base.is_on_card else np.asarray(base.layout))[key].transpose(axes + dropped)
            self.sources.append(replace(base, layout=layout.squeeze(tuple(range(len(axes), len(indices))))))
            return self.sources[-1], []
        steps: list[Step] = []
        if isinstance(base, Prepared):
            source, steps = self._opened(base.before)
            steps.append(self._step(*base.step))
            if indices == tuple(map(range, base.shape)) and axes == tuple(range(len(indices))):
                return source, steps
            self._moves_elements = True
        elif isinstance(base, Held):
            if base.sources is None:
                raise ValueError("the cache is closed\nhelp: use it inside its `with` block, or make a new one")
            self.caches.append(base)
            source = base.native
        elif isinstance(base, Sparse):
            source = (
                base.shape,
                base.is_by_columns,
                [self.input(part) for part in (base.indptr, base.indices, base.data)],
            )
            self._moves_elements = True
        else:
            if any(at and max(at[0], at[-1]) >= length for at, length in zip(indices, base.shape, strict=True)):
                raise ValueError(f"the input has shrunk to {base.shape} since it was opened\nhelp: open it again")
            is_file = isinstance(base, _native.File)
            source = (
                base
                if is_file
                else chunks_of(base, math.prod(opened.shape), self.is_for_cache) or Reader(base, indices)
            )
            if isinstance(source, Reader) and source.is_transposed:
                indices, axes = indices[::-1], tuple(1 - axis for axis in axes)
            self.sources.append(source)
        slices: list[Step] = [("slice", (axis, *_bounds(at))) for axis, at in enumerate(indices)]
        return source, [*steps, *slices, ("permute", axes)]

    def run_one(self, request: _native.Request, out: Source | None, *, in_place: bool = False) -> Any:
        """Runs a request that has one result, and gives that result."""
        values = self.run(request, [out], in_place=in_place)
        return values if isinstance(values, Report) else values[0]

    def run(
        self, request: _native.Request, outs: Sequence[Source | None], *, in_place: bool = False, grows: bool = False
    ) -> tuple[Any, ...] | Report:
        """Gives the results, or after a dry run the report.

        `in_place` says that the operation reads each element before it writes the same element of its result. `grows`
        says that the results' first axes are known only afterwards.
        """
        # A cache's options are the defaults of the calls on it.
        options = self.caches[0].options | self.options if self.caches else self.options
        settings, results = settings_of(options), request.results(self.dtype)
        if grows and not all(out is None or is_path(out) for out in outs):
            raise TypeError("the size of this result is not known beforehand, so only a path can take it")
        destinations = [
            None
            if grows and out is None
            else destination(out, tuple(shape), dtype, bool(self.dtype), settings.dry_run, self.reads_out)
            for out, (shape, dtype) in zip(outs, results, strict=True)
        ]
        given = [to for out, to in zip(outs, destinations, strict=True) if out is not None and isinstance(to, InMemory)]
        cached = [source for held in list(open_caches) for source in held.sources or ()] if given else []
        writes_a_mapping = check_outputs(given, self.sources, cached, in_place and not self._moves_elements)
        engine, progress = self._engine(settings, given), options.get("progress")
        tell = progress if callable(progress) else _show_progress if progress else lambda _: None

        self._check_caches()
        for array in () if settings.dry_run else given:
            mark_written(array.tensor)
        with closing(engine.start(request, self.dtype, destinations, writes_a_mapping)) as job:
            _attend(job, tell)
            self._native_report, results, files, memory = job.finish()
            # Any of the following may raise, and then the old files must stand.
            self._check_caches()
            written = [result for to, result in zip(destinations, results, strict=True) if isinstance(to, str)]
            new_files = iter([map_new_file(*file, *result) for file, result in zip(files, written, strict=False)])
            new_memory = iter(memory)
            tell(1.0)
            if tell is _show_progress:
                print(file=sys.stderr)
            for notice in self._native_report.notices():
                warn(notice)
            if on_report := options.get("on_report"):
                on_report(self.report)
            if settings.dry_run:
                return self.report

            def value(out: Source | None, to: InMemory | str | None, result: tuple[list[int], str]) -> Any:
                if to is None:
                    return np.frombuffer(next(new_memory), numpy_dtype(result[1])).reshape(result[0])
                if isinstance(to, str):
                    return next(new_files)
                if takes_slices(out):
                    assign_slices(out, to.layout)
                return out if out is not None else to.layout if to.layout.ndim else to.layout[()]

            values = tuple(map(value, outs, destinations, results))
            job.commit()
        return values

    @functools.cached_property
    def report(self) -> Report:
        """The report of the job that has run. Most calls never ask for it."""
        return Report(self._native_report)

    def _check_caches(self) -> None:
        for held in self.caches:
            held.watch.check()

    def _engine(self, settings: Settings, outs: Sequence[InMemory]) -> _native.Engine:
        """Unless a device is named, a call runs where its cache or its arrays are."""
        for held in self.caches:
            if settings == (own := settings_of(held.options)):
                return held.engine
            if settings.device in ("auto", own.device) or (settings.device == "emulator" and held.engine.is_emulated):
                return engine_for(settings, beside=held.engine)
        for array in (*self.sources, *outs):
            if isinstance(array, InMemory) and array.gpu is not None and settings.device == "auto":
                return engine_for(settings._replace(device=f"cuda:{array.gpu}"))
        return engine_for(settings)


def _bounds(indices: range) -> tuple[int, int | None, int]:
    """The start, the stop and the step of a slice that takes these indices."""
    if len(indices) <= 1:
        return (indices[0], indices[0] + 1, 1) if indices else (0, 0, 1)
    return indices.start, indices.stop if indices.stop >= 0 else None, indices.step


def _attend(job: _native.Job, tell: Callable[[float], object]) -> None:
    """Until the job ends, reads the blocks of Python objects that it asks for, and tells its progress."""
    told = -_SECONDS_BETWEEN_PROGRESS
    for share, wanted in iter(job.wait, None):
        if wanted:
            reader, block = wanted
            job.answer(reader.read(block))
        if not wanted or time.monotonic() - told > _SECONDS_BETWEEN_PROGRESS:
            tell(share)
            told = time.monotonic()


def _show_progress(share: float) -> None:
    print(f"\rtiled: {share:4.0%}", end="", file=sys.stderr, flush=True)


def count(name: str, number: int) -> int:
    """Checks an argument that counts something. Any number beyond the machine's integers is as good as the largest."""
    if operator.index(number) < 0:
        raise ValueError(f"{name} cannot be negative, and is {number}")
    return min(operator.index(number), sys.maxsize)


def checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"{seed} is not a seed: expected an integer from 0 to 2**64 - 1")
    return seed
