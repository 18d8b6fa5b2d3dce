"""Principal component analysis."""

from dataclasses import dataclass, field
from typing import Any, Literal, Unpack, cast

import numpy as np

from . import _native
from ._call import Call, checked_seed, count
from ._docs import operation
from ._dtypes import DType
from ._engine import Keywords, Report, flag
from ._memory import Array, Source
from ._opened import open


@dataclass(frozen=True, eq=False)
class Fit:
    """What `pca` found. Its method `transform` gives the scores of other samples."""

    components: Array
    """Each row is a component, of length 1, whose largest element is positive."""
    variances: Array
    """The variance along each component, with the divisor n - 1."""
    mean: Array
    """What was subtracted from each column."""
    scale: Array
    """What each column was then divided by."""
    column_means: Array
    """The mean of each column, which a missing value takes. It differs from `mean` only without `center`."""
    scores: Any
    """`((a - mean) / scale) @ components.T`, or None. With `whiten`, each column is divided by its deviation."""
    total_variance: float
    converged: bool
    """Always true, because a PCA that does not converge raises RuntimeError."""
    residual: float
    """The smallest tolerance that all components meet: the largest ‖Cv - λv‖ / λ, with C the covariance."""
    passes: int
    _deviations: Array | None = field(repr=False)
    """What the scores along each component are divided by, if they are whitened."""
    _preparation: dict[str, Any] = field(repr=False)
    """The keywords `missing`, `subtract` and `divide` that the fit was made with."""

    @operation
    def transform(self, a: Source, out: Source = None, *, dtype: DType = None, **keywords: Unpack[Keywords]) -> Any:
        """The scores of other samples, with this fit's own means and scales.

        A missing value takes the mean that its column had in the fit, so the scores of a sample do not depend on the
        other samples. The keywords `missing`, `subtract` and `divide` that `pca` was given apply here too, unless this
        call has its own. Lazy steps, such as `np.log1p`, belong to an input, so give `a` the same ones. A `standardize`
        step would measure `a` by itself, so give `standardize=True` to `pca` instead.

        Parameters
        ----------
        a
            A matrix with a sample in each row, and with the columns of the matrix that was fitted.

        Returns
        -------
        An array with a row for each sample, and a column for each component.

        Examples
        --------
        >>> fit = tg.pca(np.array([[1.0, 7], [3, 7], [5, 7]]), 1, missing=np.nan)
        >>> fit.transform(np.array([[4.0, 7], [np.nan, 7]]))
        array([[1.],
               [0.]])
        """
        if keywords.get("standardize"):
            raise TypeError("transform uses the fit's own scales\nhelp: give standardize=True to pca instead")
        samples, inherited = open(a, input_dtype=keywords.get("input_dtype")), dict(self._preparation)
        if samples.shape[-1:] != self.mean.shape:
            raise ValueError(f"the fit has {len(self.mean)} columns, and the samples have the shape {samples.shape}")
        if "missing" in inherited and not _can_hold(samples.dtype, inherited["missing"]):
            del inherited["missing"]
        call = Call(cast(Keywords, inherited | keywords), dtype)
        source, steps = call.prepared(samples, skips_missing=True)
        rows = {"fill": self.column_means, "subtract": self.mean, "divide": self.scale}
        prepared = source, [*steps, *((name, call.input(row)) for name, row in rows.items())]
        weights = self.components.T
        if self._deviations is not None:
            weights = (weights / np.where(self._deviations > 0, self._deviations, np.inf)).astype(weights.dtype)
        return call.run_one(_native.matmul(prepared, call.input(weights), 1.0, 0.0), out)


def _can_hold(dtype: np.dtype[Any], value: float) -> bool:
    """Whether an element of this type can have this value. If it cannot, the value marks nothing as missing."""
    if dtype.kind == "b":
        return value in (0, 1)
    return dtype.kind not in "iu" or (value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)


@operation
def pca(
    a: Source,
    k: int,
    *,
    center: bool = True,
    scores: bool | Source = True,
    whiten: bool = False,
    tolerance: float | None = None,
    seed: int = 0,
    method: Literal["auto", "gram", "iterative"] = "auto",
    dtype: DType = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """Finds the `k` principal components of a matrix that has a sample in each row.

    Each variance is right to 0.1% of itself. With `standardize=True`, the fit keeps the columns' means and deviations.

    Parameters
    ----------
    a
        The matrix.
    k
        The number of components, from 1 to the shorter side of the matrix.
    center
        Whether each column's mean is subtracted. If not, the result is a truncated SVD.
    scores
        Whether to compute the scores, which takes one more pass. An array or a path receives them.
    whiten
        Whether the scores along each component are divided by its deviation, so that their variance is 1.
    tolerance
        The largest residual to allow for a component, as a share of its own variance. The default is 1e-4 in float32,
        and 1e-8 in float64.
    seed
        The seed of the iteration's first vectors. The same seed gives the same bits.
    method
        "gram" decomposes the Gram matrix, "iterative" runs block Lanczos, and "auto" takes the faster one.

    Returns
    -------
    A `Fit`, with the components, their variances and the scores.

    Examples
    --------
    >>> fit = tg.pca(np.array([[1.0, 7], [3, 7], [5, 7]]), 1)
    >>> fit.components, fit.variances
    (array([[1., 0.]]), array([4.]))
    """
    if k < 0:
        raise ValueError(f"cannot find {k} components: k must be 1 or more")
    # The analysis standardises by itself, so that the fit has the means and the scales.
    standardize = flag("standardize", keywords.pop("standardize", False))
    call, is_flag = Call(keywords, dtype), scores is None or isinstance(scores, bool | np.bool_)
    scores_out = [scores] if not is_flag else [None] if scores else []
    flags = flag("center", center), standardize, bool(scores_out), flag("whiten", whiten)
    options = *flags, str(method), tolerance, checked_seed(seed)
    request = _native.pca(call.prepared(a, skips_missing=True), count("k", k), *options, call.precision)
    values = call.run(request, [None, None, None, None, *scores_out, None])
    if isinstance(values, Report):
        return values
    components, variances, mean, scale, *rest, means = values
    figures = {name: call.report[name] for name in ("total_variance", "converged", "residual", "passes")}
    deviations = np.sqrt(call.report["variances"]) if whiten else None
    arrays = components, variances, mean, scale, means, rest[0] if rest else None
    return Fit(*arrays, **figures, _deviations=deviations, _preparation=dict(call.steps))
