"""Times steps, selections, PLINK genotypes and sparse matrices, each beside the figure that it is measured against.

    python benches/preparation.py [--scale 0.25] [--folder DIR] [steps selections genotypes cells]

PyTorch draws the data, on the GPU if there is one. Files are written to the folder, and are read from the page cache.
Each time is the best of a few whole calls, and each result is checked. `--scale` takes that share of the rows.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import tiled_gpu as tg
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ELEMENTS_AT_ONCE = 1 << 28


def best(call: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def best_in_turns(first: Callable[[], Any], second: Callable[[], Any]) -> tuple[float, float, Any]:
    """The best time of each call, and the second's result. The calls take turns, because a host's speed drifts."""
    turns = [(best(first, 1)[0], *best(second, 1)) for _ in range(5)]
    return min(turn[0] for turn in turns), min(turn[1] for turn in turns), turns[-1][2]


def show(job: str, figure: float, unit: str, target: str, details: str) -> None:
    print(f"{job:<44} {figure:6.2f} {unit:<18} target {target:<14} {details}", flush=True)


def panels(rows: int, cols: int) -> list[range]:
    step = max(1, ELEMENTS_AT_ONCE // cols)
    return [range(top, min(rows, top + step)) for top in range(0, rows, step)]


def uniform(rows: int, cols: int) -> np.ndarray:
    a = torch.empty(rows, cols).zero_()
    for panel in panels(rows, cols):
        a[panel.start : panel.stop].copy_(torch.rand(len(panel), cols, device=DEVICE))
    return np.asarray(a.numpy())


def steps(scale: float, _: Path) -> None:
    a = uniform(int(8_000_000 * scale), 512)
    totals = np.linspace(1, 2, len(a), dtype=np.float32)[:, None]
    plain, seconds, gram = best_in_turns(
        lambda: tg.gram(a), lambda: tg.gram(np.log1p(tg.open(a) / totals * 1e4).clip(0, 9))
    )
    first = np.log1p(a[:, 0].astype(np.float64) / totals[:, 0] * 1e4).clip(0, 9)
    np.testing.assert_allclose(gram[0, 0], first @ first, rtol=1e-5)
    show("gram through four steps", plain / seconds, "of the plain rate", "0.90", f"{seconds:.3f} s, {plain:.3f} s")

    a = a[: len(a) // 2]
    means, seconds, gram = best_in_turns(lambda: tg.mean(a, axis=0), lambda: tg.gram(a, standardize=True))
    np.testing.assert_allclose(np.diag(gram), len(a), rtol=1e-5)
    show("gram(standardize=True)", means / seconds, "of the means' rate", "0.85", f"{seconds:.3f} s, {means:.3f} s")


def column_means(x: tg.Opened, key: slice | tuple[slice, slice] | np.ndarray) -> np.ndarray:
    return np.asarray(tg.mean(x[key], axis=0))


def selections(scale: float, folder: Path) -> None:
    a = uniform(int(2_000_000 * scale), 1024)
    mask, path = np.random.default_rng(0).random(len(a)) < 0.5, folder / "a.npy"
    np.save(path, a)
    with tg.cache(a) as cache:
        for place, x in (("memory", tg.open(a)), ("a file", tg.open(path)), ("a cache", cache)):
            for name, key, target in (("a random half", mask, "0.65"), ("[:, ::2]", np.s_[:, ::2], "1.1")):
                whole, seconds, means = best_in_turns(partial(column_means, x, np.s_[:]), partial(column_means, x, key))
                np.testing.assert_allclose(means[0], a[:, :1][key].mean(dtype=np.float64), rtol=1e-5)
                details, target = f"{seconds:.4f} s, {whole:.4f} s", "none" if x is cache else target
                show(f"means of {name}, from {place}", seconds / whole, "of the time for all", target, details)
    path.unlink()


def write_genotypes(path: Path, individuals: int, variants: int) -> None:
    """Draws 25 populations with an F_ST of 0.01 by the Balding-Nichols model, with 1% of the calls missing."""
    random, spread = np.random.default_rng(0), (1 - 0.01) / 0.01
    ancestral = random.uniform(0.1, 0.9, (variants, 1))
    frequencies = torch.from_numpy(random.beta(ancestral * spread, (1 - ancestral) * spread, (variants, 25))).float()
    population = torch.randint(25, (individuals,), device=DEVICE)
    with path.open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for panel in panels(variants, individuals):
            p = frequencies[panel.start : panel.stop].to(DEVICE)[:, population]
            draw = torch.rand_like(p)
            # The codes 0, 2 and 3 stand for two, one and no copies of the allele, and 1 for a missing call.
            codes = 2 * (draw > p * p).byte() + (draw > p * (2 - p)).byte()
            codes = codes.masked_fill_(torch.rand_like(p) < 0.01, 1).view(len(panel), -1, 4)
            file.write(
                (codes[..., 0] | codes[..., 1] << 2 | codes[..., 2] << 4 | codes[..., 3] << 6).cpu().numpy().data
            )
    path.with_suffix(".fam").write_text("0 0 0 0 0 0\n" * individuals)
    path.with_suffix(".bim").write_text("1 v 0 0 A C\n" * variants)


def check_scores(fit: tg.Fit) -> None:
    np.testing.assert_allclose(fit.scores.var(axis=0, ddof=1, dtype=np.float64), fit.variances, rtol=2e-3)


def genotypes(scale: float, folder: Path) -> None:
    path, shape = folder / "cohort.bed", (int(488_000 * scale) // 4 * 4, int(147_000 * min(1, scale * 100)))
    write_genotypes(path, *shape)
    torch.cuda.empty_cache()
    reports: list[tg.Report] = []
    seconds, fit = best(lambda: tg.pca(path, 20, standardize=True, on_report=reports.append), 1)
    check_scores(fit)
    details = f"{fit.passes} passes, {reports[0]['bytes_uploaded'] / 1e9:.1f} GB up, {reports[0]['busy_seconds']}"
    show(f"20 components of {shape} genotypes", seconds, "s", "10 s in full", details)
    path.unlink()


def draw_counts(cells: int, genes: int) -> scipy.sparse.csr_array:
    """Draws counts from 60 types of cell, of which about 7% are not zero."""
    rates = torch.exp(torch.randn(1, genes, device=DEVICE) + 0.7 * torch.randn(60, genes, device=DEVICE)) * 0.038
    lengths, indices, values = [], [], []
    for panel in panels(cells, genes):
        counts = torch.poisson(rates[torch.randint(60, (len(panel),), device=DEVICE)])
        is_stored = counts > 0
        lengths.append(is_stored.sum(1).cpu())
        indices.append(is_stored.nonzero()[:, 1].int().cpu())
        values.append(counts[is_stored].cpu())
    indptr = np.r_[0, torch.cat(lengths).cumsum(0).numpy()].astype(np.int32)
    return scipy.sparse.csr_array((torch.cat(values).numpy(), torch.cat(indices).numpy(), indptr), (cells, genes))


def cells(scale: float, _: Path) -> None:
    counts = draw_counts(int(2_000_000 * scale), int(4000 * min(1, scale * 100)))
    reports: list[tg.Report] = []
    torch.cuda.empty_cache()

    def job() -> tg.Fit:
        x = tg.open(counts)
        totals = tg.sum(x, axis=1, on_report=reports.append)
        fit: tg.Fit = tg.pca(np.log1p(x / totals[:, None] * 1e4).standardize(), 50, on_report=reports.append)
        return fit

    seconds, fit = best(job, 2)
    check_scores(fit)
    filled, parts = (
        counts.nnz / np.prod(counts.shape),
        [(round(it["seconds"], 3), it["busy_seconds"]) for it in reports[-2:]],
    )
    show(f"50 components of {counts.shape} counts", seconds, "s", "1.5 s in full", f"{filled:.1%} filled, {parts}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (steps, selections, genotypes, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)}; by default, all")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(tg.devices(), flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for name in arguments.jobs or jobs:
            jobs[name](arguments.scale, Path(folder))
