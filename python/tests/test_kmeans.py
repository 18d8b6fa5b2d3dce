"""k-means, beside scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
import tiled_gpu as tg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

DIGITS = load_digits().data
POINTS = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)


def test_the_digits_follow_scikit_learn_label_for_label():
    # The digits are small integers, so whole rows as centres would give ties.
    first = DIGITS[:10] + np.random.default_rng(0).normal(size=(10, 64)) / 10
    theirs = KMeans(10, init=first, n_init=1).fit(DIGITS)
    ours = tg.kmeans(DIGITS.astype(np.uint8), 10, init=first)
    assert_array_equal(ours.labels, theirs.labels_)
    assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-12)
    assert (ours.iterations, ours.converged) == (theirs.n_iter_, True)
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-12)


def test_the_tolerance_means_what_it_means_in_scikit_learn():
    for tolerance in (0.3, 0.03):
        theirs = KMeans(4, init=POINTS[:4], n_init=1, tol=tolerance).fit(POINTS.astype(np.float64))
        ours = tg.kmeans(POINTS, 4, init=POINTS[:4], tolerance=tolerance)
        assert ours.iterations == theirs.n_iter_
        assert_array_equal(ours.labels, theirs.labels_)


def test_a_seed_gives_the_same_bits_and_predict_gives_the_labels(tmp_path):
    keywords = {"max_iterations": 2, "metric": "cosine", "subtract": 0.1}
    fit, again = tg.kmeans(POINTS, 5, **keywords), tg.kmeans(POINTS, 5, labels=tmp_path / "labels.npy", **keywords)
    assert_array_equal(fit.centers, again.centers)
    assert_array_equal(np.load(tmp_path / "labels.npy"), fit.labels)
    assert_array_equal(fit.predict(POINTS), fit.labels)
    assert not fit.converged
    assert not np.array_equal(fit.centers, tg.kmeans(POINTS, 5, seed=1, **keywords).centers)


@pytest.mark.parametrize(
    "keywords",
    [{"standardize": True}, {"missing": -9.0}, {"missing": -9.0, "divide": 2}, {"missing": -9.0, "standardize": True}],
)
def test_predict_prepares_rows_with_the_statistics_of_the_fit(keywords):
    points = POINTS * np.arange(POINTS.shape[1]) + 5
    points[::3, -1] = -9
    fit = tg.kmeans(points, 4, max_iterations=1, **keywords)
    # These rows have other statistics than the whole matrix has.
    some = (fit.labels == 0) | (points[:, -1] == -9)
    assert_array_equal(fit.predict(points[some]), fit.labels[some])


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_the_start_chooses_the_same_prepared_rows_from_every_form_of_a_matrix(init, tmp_path):
    def check(matrix, prepared, **keywords):
        found = tg.kmeans(matrix, 6, init=init, max_iterations=0, **keywords).centers
        assert_allclose(found, tg.kmeans(prepared, 6, init=init, max_iterations=0).centers, rtol=1e-12, atol=1e-14)

    points = POINTS.astype(np.float64)
    np.save(tmp_path / "points.npy", POINTS)
    with tg.cache(POINTS, POINTS.nbytes // 2) as half:
        for form in (half, tmp_path / "points.npy", np.asfortranarray(POINTS), scipy.sparse.csr_array(POINTS)):
            check(form, points)
    check(POINTS.reshape(-1, 1, 3), points)
    check(tg.open(tmp_path / "points.npy")[::-2], points[::-2])

    divisors = np.arange(1.0, len(points) + 1)[:, None]
    check(POINTS, points / divisors, divide=divisors)
    # The means and the deviations are those of all the rows, and not those of the few that the start draws.
    points[::2, 0] = np.nan
    check(
        points, np.nan_to_num((points - np.nanmean(points, 0)) / np.nanstd(points, 0)), missing=np.nan, standardize=True
    )


def test_predict_refuses_what_the_fit_has_not_measured():
    fit = tg.kmeans(POINTS, 2, max_iterations=1)
    for keywords in ({"standardize": True}, {"missing": -9.0}):
        with pytest.raises(TypeError, match="has not measured"):
            fit.predict(POINTS[:5], **keywords)


def test_a_dry_run_only_plans():
    assert tg.kmeans(POINTS, 3, dry_run=True)["dry_run"]


def test_several_devices_find_what_one_finds():
    one, three = (tg.kmeans(POINTS, 4, max_iterations=3, device=device) for device in ("emulator", "emulator:3"))
    assert_array_equal(three.labels, one.labels)
    assert_allclose([*three.centers.flat, three.inertia], [*one.centers.flat, one.inertia], rtol=1e-14)
