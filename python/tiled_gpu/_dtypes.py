"""NumPy's element types and the engine's names for them."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_FROM_NUMPY = {
    "bool": "bool",
    "bfloat16": "bf16",
    "complex64": "c64",
    "complex128": "c128",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_TO_NUMPY = {ours: theirs for theirs, ours in _FROM_NUMPY.items()}


def name_of(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in ("bf16", "bfloat16"):
        return "bf16"
    found = np.dtype(dtype)
    if not found.isnative:
        raise TypeError(f"{found} has the other byte order\nhelp: pass the file's path, or convert it with astype")
    if found.name not in _FROM_NUMPY:
        raise TypeError(f"{found} is not supported\nhelp: use floats, ml_dtypes.bfloat16, integers or booleans")
    return _FROM_NUMPY[found.name]


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy has no bfloat16 of its own, so that takes the package ml_dtypes."""
    found: np.dtype[Any] = np.dtype(
        importlib.import_module("ml_dtypes").bfloat16 if name == "bf16" else _TO_NUMPY[name]
    )
    return found
