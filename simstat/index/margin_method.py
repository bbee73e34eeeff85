"""Vacek's estimator: scale, tune, solve exactly on every row, then fit the link."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from threading import Event
from typing import Any

import numpy as np

from simstat._types import Bools
from simstat.index import scaling, tuning
from simstat.index.estimate import Estimate, MarginReport
from simstat.index.options import FitOptions
from simstat.index.tuning import Training
from simstat.links import basis, fitting
from simstat.links.data import Data
from simstat.links.smoothing import smooth
from simstat.margin.problem import MAX_ROWS, check_rows
from simstat.margin.solve import MarginSolution, standardised_path
from simstat.sums import moments

# Under Huber's loss the margin problem sees no response further out than this many deviations.
_WINSOR = 4.0
# How often the time is shown, and Ctrl-C is noticed on systems where a wait ignores it.
_TICK_SECONDS = 0.2


def fit_margin(data: Data, options: FitOptions) -> Estimate:
    rows, whitening = data.rows.sample(), data.maybe_whitening
    check_rows(len(rows.y), MAX_ROWS, "method='margin'", "use method='sls'")
    scaled = scaling.standardise(rows.X, rows.sample_weight, whitening and whitening.kept)
    data, everything = data.held(replace(rows, X=scaled.Z)), np.ones(len(rows.y), dtype=bool)
    solved = (
        options.cv[0][0] if options.refit != "all" and isinstance(options.cv, tuple) else everything
    )
    linked = solved if options.refit == "none" else everything

    solution, report, smoothing = _solve(data, solved, options)
    origin, unit = moments.mean_and_sd(scaled.Z @ solution.w, rows.sample_weight)
    along = data.take(linked).with_index(lambda Z: (Z @ solution.w - origin) / unit)
    link, fit = fitting.fit_raw(along, options.link, smoothing)
    if fit is None or options.link.kind != "spline":
        fit = smooth(along, basis.for_index(along))
    coef, curve = scaled.coef(solution.w) / unit, fit.curve
    if whitening:
        curve = curve._replace(direction=whitening.direction(coef))
    return Estimate(
        method="margin",
        loss=options.link.loss,
        coef=coef,
        centre=scaled.centre,
        whitener=whitening and whitening.whitener,
        aliased=np.setdiff1d(np.arange(len(coef)), scaled.kept, assume_unique=True),
        link=link,
        curve=curve,
        family=fit.family.name,
        cutoff=fit.family.cutoff,
        converged=solution.converged,
        iterations=solution.pivots,
        margin=report,
        softened=not options.straight_link(data.nobs),
        chose_smoothing=options.smoothings == (None,),
    )


def margin_problem(data: Data, power: int, remedy: str) -> Training:
    rows = data.rows.sample()
    y, weight = data.family.observed(rows.y), rows.sample_weight
    if remedy == "ranks":
        y = scaling.ranks(y, weight)
    elif data.family.robust:
        y = np.clip(y, -_WINSOR, _WINSOR)
    centre, spread = moments.mean_and_sd(y, weight)
    y = (y - centre) / (spread or 1.0)
    return Training(
        rows.X, y, scaling.balance(y, weight) if remedy == "balance" else weight, power, data
    )


def _solve(
    data: Data, rows: Bools, options: FitOptions
) -> tuple[MarginSolution, MarginReport, float | None]:
    def solve(problem: Training, cost: float, exact: bool) -> MarginSolution:
        part = problem.take(rows)
        given = (part.Z, part.y, [cost], part.power, options.epsilon, part.sample_weight)
        return _with_progress(
            lambda cancel: next(
                standardised_path(*given, options.solver, exact=exact, cancel=cancel)
            ),
            options.progress,
        )

    searches = options.searches or not options.costs
    # Whether w = 0 is optimal does not depend on the cost, so the lowest one tells.
    cost = (options.costs or tuning.DEFAULT_COSTS)[0]
    # First the problem as asked, then the variants that do not collapse as readily.
    for power, remedy in [*product(range(options.power, 3), ("", "balance")), (2, "ranks")]:
        problem = margin_problem(data, power, remedy)
        solution = solve(problem, cost, exact=not searches)
        if not scaling.collapsed(solution.w, cost):
            break
    else:
        raise ValueError(
            "the margin problem is solved by w = 0, also with balanced rows, power=2 or ranks: "
            "no index orders this response"
            + (", or epsilon is too large" if options.epsilon else "")
        )
    smoothing = options.smoothings[0]
    found: dict[str, Any] = {}
    if searches:
        costs, errors = tuning.search(problem, options)
        i, j = tuning.best(errors)
        if costs[i] != cost or not solution.converged:
            cost = float(costs[i])
            solution = solve(problem, cost, exact=True)
        smoothing = options.smoothings[j]
        found = {
            "search": "validation" if options.validation else "cv",
            "costs": costs,
            "smoothings": np.array(options.smoothings, dtype=np.float64),
            "errors": errors,
        }
    settings = (cost, problem.power, options.epsilon, options.solver)
    report = MarginReport(*settings, solution.pivots, solution.gap, int(rows.sum()), remedy)
    return solution, replace(report, **found), smoothing


def _with_progress(solve: Callable[..., MarginSolution], shown: bool) -> MarginSolution:
    """Solve on another thread, so that this one can show the time that a long solve has taken."""
    from tqdm import tqdm

    cancel, layout = Event(), "solving the margin problem: {elapsed}"
    bar = tqdm(bar_format=layout, delay=tuning.QUIET_SECONDS, leave=False, disable=not shown)
    with bar, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        # Ctrl-C reaches this thread only, which must then stop the solve.
        stack.callback(cancel.set)
        solving = pool.submit(solve, cancel=cancel)
        while not wait([solving], _TICK_SECONDS).done:
            bar.update()
        return solving.result()
