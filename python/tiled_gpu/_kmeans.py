"""k-means clustering."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Unpack, cast

from . import _native
from ._call import Call, checked_seed, count
from ._docs import operation
from ._engine import Keywords, Report, real
from ._memory import Source


@dataclass(frozen=True, eq=False)
class KMeansFit:
    """What `kmeans` found. Its method `predict` gives the labels of other rows."""

    centers: Any
    """The centre of each cluster, in float64. Under the cosine, each centre has the length 1."""
    labels: Any
    """The nearest of those centres for each row, in int64."""
    inertia: float
    """The sum of the rows' squared distances from their centres, or the sum of their cosine distances."""
    iterations: int
    """How often the centres were moved."""
    converged: bool
    """Whether the centres settled within `max_iterations`."""
    passes: int
    """How often the matrix was read, from the host or from the device's own memory."""
    _metric: str = field(repr=False)
    _preparation: dict[str, Any] = field(repr=False)
    """The keywords `missing`, `subtract`, `divide` and `standardize` that the fit was made with."""
    _statistics: Any = field(repr=False)
    """After `missing` or `standardize`, the columns' means, the remainders of those means, and the divisors."""

    @operation
    def predict(self, a: Source, **keywords: Unpack[Keywords]) -> Any:
        """The nearest centre of each of some other rows.

        The keywords `missing`, `subtract` and `divide` that `kmeans` was given apply here too, unless this call has its
        own. The rows are standardised and filled with the statistics of the matrix that was clustered. Lazy steps, such
        as `np.log1p`, belong to an input, so give `a` the same ones.

        Parameters
        ----------
        a
            A matrix with the columns of the matrix that was clustered.

        Returns
        -------
        A vector of int64, with a label for each row.

        Examples
        --------
        >>> fit = tg.kmeans(np.array([[0.0], [1], [8], [9]]), 2, init=np.array([[0.0], [9]]))
        >>> fit.predict(np.array([[7.0], [2]]))
        array([1, 0])
        """
        preparation: dict[str, Any] = self._preparation | keywords
        standardizes, marker = "standardize" in self._preparation, preparation.get("missing")
        if (preparation.pop("standardize", False) and not standardizes) or (
            self._statistics is None and not (marker is None or math.isnan(marker))
        ):
            raise TypeError(
                "predict cannot standardize rows or fill them, because this fit has not measured its columns\n"
                "help: give `standardize` or `missing` to kmeans instead"
            )
        if self._statistics is None:
            # A NaN that is not marked is refused with its row.
            preparation.pop("missing", None)
        call = Call(cast(Keywords, preparation))
        if self._statistics is not None:
            means, remainders, divisors = self._statistics
            if standardizes:
                call.steps += [("subtract", means), ("subtract", remainders), ("divide", divisors), ("fill", 0.0)]
            elif marker is not None:
                call.steps.insert(1, ("fill", means))
        rows = call.prepared(a, skips_missing=True)
        values = call.run(_native.nearest(call.input(self.centers), rows, 1, self._metric, False), [None, None])
        return values if isinstance(values, Report) else values[0][:, 0]


@operation
def kmeans(
    a: Source,
    k: int,
    *,
    init: Literal["k-means++", "random"] | Source = "k-means++",
    max_iterations: int = 300,
    tolerance: float = 1e-4,
    seed: int = 0,
    metric: Literal["l2", "cosine"] = "l2",
    centers: Source = None,
    labels: Source = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """Clusters the rows of a matrix by Lloyd's algorithm, exactly.

    Every row goes to its nearest centre in float64. Each iteration reads the matrix once, and as much of the matrix as
    fits stays on the device in between.

    Parameters
    ----------
    a
        A matrix with a sample in each row.
    k
        The number of clusters, from 1 to the number of rows.
    init
        "k-means++", "random", or the first centres themselves as an array or a path.
    max_iterations
        How often the centres may be moved. Reaching this limit is no error, but `converged` is then false.
    tolerance
        The centres have settled when their squared shifts add up to at most this share of the columns' mean variance,
        as in scikit-learn.
    seed
        The seed from which the first centres are chosen. The same seed gives the same bits.
    metric
        "l2" is the Euclidean distance. "cosine" asks for spherical k-means, in which only directions count.
    centers, labels
        An array or a path that receives this result.

    Returns
    -------
    A `KMeansFit`, with the centres, the labels and the inertia.

    Examples
    --------
    >>> fit = tg.kmeans(np.array([[0.0], [1], [8], [9]]), 2)
    >>> np.sort(fit.centers.ravel()), fit.inertia
    (array([0.5, 8.5]), 1.0)
    """
    call = Call(keywords)
    # Any other word is refused with the names that exist, and is not taken for a file.
    source, is_named = call.prepared(a), isinstance(init, str) and "." not in init and "/" not in init
    method, first = (str(init), None) if is_named else ("k-means++", call.input(init))
    limits = count("max_iterations", max_iterations), real("tolerance", tolerance)
    steps = dict(call.steps)
    measures = "missing" in steps or "standardize" in steps
    request = _native.kmeans(source, count("k", k), method, first, *limits, checked_seed(seed), str(metric), measures)
    values = call.run(request, [centers, labels, None] if measures else [centers, labels])
    if isinstance(values, Report):
        return values
    figures = {name: call.report[name] for name in ("iterations", "converged", "passes")}
    # The report has no number for an inertia beyond the range of float64.
    inertia = math.inf if call.report["inertia"] is None else call.report["inertia"]
    statistics = values[2] if measures else None
    return KMeansFit(
        values[0], values[1], inertia, **figures, _metric=str(metric), _preparation=steps, _statistics=statistics
    )
