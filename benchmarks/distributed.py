"""Fit ten predictors from Parquet on two small workers, and again while one of them is lost.

Run as ``python -m benchmarks.distributed [rows] [--summary] [--in-memory]``. The files go to a
temporary folder, and take about 90 bytes a row.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.distributed import Client

from simstat import SIM

NAMES = [f"x{j + 1}" for j in range(10)]
TRUTH = np.linspace(1, -1, 10) / np.linalg.norm(np.linspace(1, -1, 10))
FILE_ROWS = 500_000
# By default a worker hands each freed array back to the system; see docs/large-data.md.
REUSE_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


def write(folder, number, rows):
    rng = np.random.default_rng(number)
    X = rng.normal(size=(rows, len(NAMES)))
    index = X @ TRUTH
    y = np.tanh(2 * index) + 0.3 * index + rng.normal(0, 0.5, rows)
    table = pd.DataFrame(X, columns=NAMES).assign(y=y)
    table.to_parquet(Path(folder) / f"{number:05}.parquet", use_dictionary=False)


def workers(client):
    return [psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()]


@contextmanager
def measured(client, label):
    """Print the time and the peak memory of any one worker, with the passes that are appended."""
    passes, peak, done = [], 0, threading.Event()
    processes = workers(client)

    def watch():
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, *(process.memory_info().rss for process in processes))

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield passes
    finally:
        done.set()
        watcher.join()
    seconds = time.perf_counter() - start
    print(f"{label}: {passes[0]} passes, {seconds:.0f} s, {peak / 1e9:.2f} GB a worker", flush=True)


def gap(fit, other):
    return float((np.abs(fit.params - other.params) / fit.bse).max())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="?", type=float, default=2e6)
    parser.add_argument("--summary", action="store_true", help="time the summary too")
    parser.add_argument("--in-memory", action="store_true", help="compare with the fit in memory")
    options = parser.parse_args()
    rows, formula = int(options.rows), "y ~ " + " + ".join(NAMES)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        dask.config.set(REUSE_MEMORY),
        Client(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", **local) as client,
    ):
        sizes = [min(FILE_ROWS, rows - start) for start in range(0, rows, FILE_ROWS)]
        client.gather(client.map(partial(write, folder), range(len(sizes)), sizes))
        frame = dd.read_parquet(folder)
        model, start = SIM.from_formula(formula, frame), time.perf_counter()
        with measured(client, f"Fit with errors, {rows:,} rows") as passes:
            fit = model.fit()
            passes.append((counter := fit.record.source.passes).count)
        seconds = time.perf_counter() - start
        print(f"Furthest from the truth: {(np.abs(fit.params - TRUTH) / fit.bse).max():.2f} errors")
        jobs = {"Effects": fit.get_margeff} | ({"Summary": fit.summary} if options.summary else {})
        for label, job in jobs.items():
            with measured(client, label) as passes:
                before, shown = counter.count, job()
                passes.append(counter.count - before)
        print(shown, flush=True)

        victim = workers(client)[0]
        threading.Timer(0.4 * seconds, victim.kill).start()
        again = model.fit()
        assert not victim.is_running()
        same = again.params.equals(fit.params) and again.bse.equals(fit.bse)
        print(f"With a worker lost: {'identical' if same else f'{gap(fit, again):.1e} errors off'}")
        if options.in_memory:
            held = SIM.from_formula(formula, pd.read_parquet(folder)).fit()
            print(f"From the fit in memory: {gap(held, fit):.4f} errors")


if __name__ == "__main__":
    main()
