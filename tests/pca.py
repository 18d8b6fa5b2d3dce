"""Runs examples/pca.rs on scikit-learn's digits, saved as int8, and compares its scores with NumPy's."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

digits = load_digits().data
with tempfile.TemporaryDirectory() as folder:
    samples, scores = Path(folder, "samples.npy"), Path(folder, "scores.npy")
    np.save(samples, digits.astype(np.int8))
    subprocess.run(["cargo", "run", "--quiet", "--example", "pca", "--", samples, scores], check=True)
    found = np.load(scores)[:, 0]

deviations = digits.std(0)
standardised = (digits - digits.mean(0)) / np.where(deviations > 0, deviations, 1)
expected = standardised @ np.linalg.svd(standardised, full_matrices=False).Vh[0]
np.testing.assert_allclose(found * np.sign(found @ expected), expected, atol=1e-4)
