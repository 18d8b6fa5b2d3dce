"""Settings, the engines that are open for them, and running one job."""

import functools
import json
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Any, Literal, TypedDict

from . import _native
from ._matrices import Matrix, Operand, Source, describe
from ._results import Result


class Options(TypedDict, total=False):
    """What every operation takes beside its own arguments. Most are the command's options of the same names."""

    device: str
    device_memory: int | str | None
    pinned_memory: int | str | None
    route: Literal["auto", "copy", "zero-copy"]
    precision: Literal["full", "tf32", "bf16"]
    input_dtype: Literal["bf16"] | None
    verify: bool
    trace: bool
    progress: bool | Callable[[float], object]
    on_report: "Callable[[Report], object]"


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    device_memory: str | None = None
    pinned_memory: str | None = None
    route: str = "auto"
    precision: str = "full"
    verify: bool = False
    trace: bool = False


class Report(dict[str, Any]):
    """What a job did, with the keys of the command's JSON. In a notebook it shows as its timeline."""

    def __init__(self, native: _native.Report) -> None:
        super().__init__(json.loads(native.json()))
        self._native = native

    def _repr_svg_(self) -> str | None:
        return self._native.svg()


_opening = threading.Lock()


@functools.lru_cache(maxsize=8)
def _open(settings: Settings) -> _native.Engine:
    engine = _native.Engine(settings)
    if engine.fallback:
        _warn(f"{engine.fallback}, so the kernels run on the CPU, in the emulator")
    return engine


def engine_for(options: Options) -> _native.Engine:
    """Calls with the same settings share one engine, and so its budgets and its pinned ring."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    given: dict[str, Any] = {field.name: options.get(field.name, field.default) for field in fields(Settings)}
    given |= {size: str(given[size]) for size in ("device_memory", "pinned_memory") if given[size] is not None}
    with _opening:
        return _open(Settings(**given))


def matrix_of(source: Source, options: Options) -> Matrix:
    if options.get("input_dtype") not in (None, "bf16"):
        raise ValueError("input_dtype can only be 'bf16'")
    return describe(source, options.get("input_dtype") == "bf16")


def run(words: Sequence[str], operands: Sequence[Operand], results: Sequence[Result], options: Options) -> None:
    inputs = [matrix for operand in operands for matrix in operand if matrix is not None]
    # These read each cell before they write it. A check would need the old cells.
    in_place = words[0] in ("map", "copy") and not options.get("verify")
    for number, result in enumerate(results):
        result.check_apart_from([*inputs, *(earlier.matrix for earlier in results[:number])], in_place)

    progress = options.get("progress")
    tell = _show_progress if progress is True else progress or None
    report = Report(engine_for(options).run(words, operands, [result.matrix for result in results], tell))
    if tell:
        tell(1.0)
    if progress is True:
        print(file=sys.stderr)
    for notice in report.get("notices", []):
        _warn(notice)
    if on_report := options.get("on_report"):
        on_report(report)


def _warn(message: str) -> None:
    """Names the caller's line, however deep in this package the cause was found."""
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    own = takewhile(lambda frame: frame.f_globals.get("__package__") == __package__, callers)
    warnings.warn(message, stacklevel=len(list(own)) + 1)


def _show_progress(share: float) -> None:
    print(f"\rtiled: {share:4.0%}", end="", file=sys.stderr, flush=True)
