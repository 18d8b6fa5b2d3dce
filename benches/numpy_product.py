"""Python's side of the scoreboard's `python` section. Its arguments are n and the budget.

Each line of input starts one `tg.matmul`, whose seconds are printed. At the end of input the result is checked.
"""

import sys
import time

import numpy as np
import tiled_gpu as tg


def main() -> None:
    n, budget = map(int, sys.argv[1:])
    engine = tg.Engine(device_memory=budget)
    a, b, c = engine.random((n, n), seed=1), engine.random((n, n), seed=2), np.empty((n, n), np.float32)
    for _ in sys.stdin:
        start = time.perf_counter()
        engine.matmul(a, b, out=c)
        print(time.perf_counter() - start, flush=True)
    weights = engine.random(n, seed=3)
    expected = a @ (b @ weights)
    assert np.abs(c @ weights - expected).max() <= 1e-4 * np.abs(expected).max()


if __name__ == "__main__":
    main()
