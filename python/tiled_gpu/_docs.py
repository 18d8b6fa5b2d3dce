"""Names and docstrings for functions that are made by other functions."""

from collections.abc import Callable
from typing import Any


def document(function: Callable[..., Any], name: str, doc: str) -> None:
    function.__name__, function.__qualname__, function.__module__, function.__doc__ = name, name, "tiled_gpu", doc
