"""k-means and means by group, beside FlashLib and flash-kmeans. It takes 30 GB of host memory, and an 80 GB card.

    python benches/kmeans.py [steps] [whole] [groups] [digits] [large] [peers]

Our times are whole calls from ordinary memory. A step is the mean of the first five: the time of a call with five
iterations, less that of a call with none. Labels are checked on sampled rows, by PyTorch in f64. `peers` adds the peers
to `steps` and `whole`. `digits` compares the default start with scikit-learn's, over 50 seeds. `large` has a million
labels, and 100,000 centres.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import tiled_gpu as tg
import torch
from iterative import timed
from numpy.typing import NDArray

ROWS, COLS = 8_388_608, 384
STEPS, WHOLE_STEPS = 5, 20
SAMPLE = slice(0, ROWS, 128)


def fill(a: NDArray[Any], clusters: int) -> torch.Tensor:
    """Fills the matrix with normal noise around this many centres, and returns a copy on the card."""
    x = torch.randn(ROWS, COLS, device="cuda")
    centers = torch.randn(clusters, COLS, device="cuda")
    for band in x.chunk(16) if clusters else ():
        band += centers[torch.randint(clusters, (len(band),), device="cuda")]
    tg.copy(x, out=a)
    return x


def wrong_share(x: torch.Tensor, centers: NDArray[Any] | torch.Tensor, labels: NDArray[Any] | torch.Tensor) -> float:
    """The share of the sampled rows whose label is not their nearest centre."""
    wide = torch.as_tensor(centers).cuda().double().reshape(-1, COLS)
    nearest = torch.cat([torch.cdist(band.double(), wide).argmin(1) for band in x[SAMPLE].chunk(32)])
    return float((nearest != torch.as_tensor(labels).flatten()[SAMPLE].cuda()).double().mean())


def our_step(source: tg.Cache, x: torch.Tensor, k: int) -> float:
    run = partial(tg.kmeans, source, k, init=x[:k].cpu().numpy(), tolerance=0)
    without, _, _ = timed(partial(run, max_iterations=0), 1)
    seconds, _, fit = timed(partial(run, max_iterations=STEPS), 1)
    assert wrong_share(x, fit.centers, fit.labels) == 0
    return float((seconds - without) / fit.iterations)


def flashlib_step(x: torch.Tensor, k: int, ours: float) -> str:
    from flashlib import flash_kmeans

    # FlashLib overwrites the first centres.
    def labels_after(steps: int) -> torch.Tensor:
        return flash_kmeans(x, k, init_centroids=x[None, :k].clone(), max_iters=steps)[0]

    wrong = wrong_share(x, x[:k], labels_after(1))
    seconds = timed(partial(labels_after, STEPS), 0)[0] / STEPS
    return f", {seconds / ours:.2f} times as fast as FlashLib's {seconds * 1e3:.1f} ms ({wrong:.3%} wrong labels)"


def steps(a: NDArray[Any], x: torch.Tensor, upload: float, with_peers: bool) -> None:
    with tg.cache(a) as cache:
        for k in (1024, 16_384):
            seconds = our_step(cache, x, k)
            peer = flashlib_step(x, k, seconds) if with_peers else ""
            print(f"  a step, k = {k}, all cached: {seconds * 1e3:.1f} ms{peer}", flush=True)
    with tg.cache(a, a.nbytes // 2) as cache:
        seconds = our_step(cache, x, 1024)
    print(f"  a step, k = 1024, half cached: {seconds * 1e3:.1f} ms, {seconds / upload:.2f} uploads", flush=True)


def whole(a: NDArray[Any], x: torch.Tensor, with_peers: bool) -> None:
    seconds, _, fit = timed(partial(tg.kmeans, a, 1024, max_iterations=WHOLE_STEPS, tolerance=0), 1)
    assert wrong_share(x, fit.centers, fit.labels) == 0
    print(f"  the whole call, k = 1024: {seconds:.2f} s, {fit.iterations} steps in {fit.passes} passes", flush=True)
    if with_peers:
        from flash_kmeans import kmeans_largeN

        pinned = torch.empty(x.shape, pin_memory=True).copy_(x)
        wrong = wrong_share(x, x[:1024], kmeans_largeN(pinned, 1024, 1, init_centroids=x[:1024].clone())[0])
        theirs, _, _ = timed(partial(kmeans_largeN, pinned, 1024, WHOLE_STEPS), 0)
        beside = f"{theirs / seconds:.1f} times as long ({wrong:.3%} wrong labels)"
        print(f"  flash-kmeans from pinned memory: {theirs:.2f} s, {beside}", flush=True)


def many_centres(a: NDArray[Any], x: torch.Tensor) -> None:
    seconds, _, fit = timed(partial(tg.kmeans, a, 100_000, max_iterations=1, tolerance=0), 0)
    assert wrong_share(x, fit.centers, fit.labels) == 0
    print(f"  the start and one step, k = 100,000: {seconds:.2f} s in {fit.passes} passes", flush=True)


def groups(a: NDArray[Any], x: torch.Tensor, upload: float, counts: list[int]) -> None:
    for count in counts:
        labels = torch.randperm(ROWS, device="cuda") % count
        seconds, _, means = timed(partial(tg.mean, a, axis=0, by=labels.cpu().numpy()), 2)
        for label in (0, count - 1):
            np.testing.assert_allclose(means[label], x[labels == label].double().mean(0).cpu(), rtol=2e-7, atol=1e-12)
        print(f"  means by {count} labels: {upload / seconds:.2f} of the rate of column means", flush=True)


def digits() -> None:
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_digits

    data = load_digits().data
    ours = np.median([tg.kmeans(data, 10, seed=seed).inertia for seed in range(50)])
    theirs = np.median([KMeans(10, n_init=1, random_state=seed).fit(data).inertia_ for seed in range(50)])
    print(f"the digits, k = 10: our median inertia is {ours / theirs:.4f} of scikit-learn's", flush=True)


def main(sections: list[str]) -> None:
    a = np.empty((ROWS, COLS), np.float32)
    for name, clusters in [("normal", 0), ("clustered", 1000)] if set(sections) - {"digits"} else []:
        x = fill(a, clusters)
        upload, _, _ = timed(partial(tg.mean, a, axis=0), 2)
        print(f"{name} data, whose column means take {upload:.3f} s without a cache", flush=True)
        if "steps" in sections:
            steps(a, x, upload, "peers" in sections)
        if "whole" in sections:
            whole(a, x, "peers" in sections)
        if "groups" in sections and not clusters:
            groups(a, x, upload, [12, 100_000])
        if "large" in sections and not clusters:
            groups(a, x, upload, [1_000_000])
            many_centres(a, x)
    if "digits" in sections:
        digits()


if __name__ == "__main__":
    main(sys.argv[1:] or ["steps", "whole", "groups", "digits", "large", "peers"])
