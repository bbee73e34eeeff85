"""Limits for a new count, positive amount or share, from its mean and variance.

A quasi-likelihood gives no distribution, so one with those two moments stands in for it. A variance
of a times the mean is that of a count of steps of size a, and such a response can be exactly zero.
"""

from __future__ import annotations

import numpy as np

from simstat import families
from simstat._types import Floats

# With more steps than this below the mean, a count is as good as continuous.
_MANY_STEPS = 1e6
# A negative binomial of this size differs from the Poisson by a millionth of its variance.
_NEARLY_POISSON = 1e12
# Halving an interval this often finds a share to about 1e-12.
_HALVINGS = 40


def limits(
    family: str, mean: Floats, errors: Floats, variance: tuple[float, float], alpha: float
) -> Floats:
    """Two columns. ``variance`` is ``Noise.variance``, and ``errors`` are those of the ``mean``."""
    found = np.full((len(mean), 2), np.nan)
    known = np.isfinite(mean) & np.isfinite(errors)
    mean, errors = np.maximum(mean[known, None], 1e-300), errors[known, None]
    levels, (linear, square) = np.array([alpha / 2, 1 - alpha / 2]), variance
    if family == "binomial":
        found[known] = _of_share(mean, errors, linear, levels)
    else:
        relative = (1 + max(square, 0)) * (1 + (errors / mean) ** 2) - 1
        steps = np.full_like(mean, max(linear, 0))
        if not families.named(family).free_scale:
            # The data fix the whole variance far better than its two parts, and too small a step
            # would rule out a count of zero. So steps are whole wherever the variance allows.
            whole = (steps < 1) & (steps + relative * mean >= 1)
            relative = np.where(whole, relative - (1 - steps) / mean, relative)
            steps[whole] = 1
        found[known] = _of_amount(mean, steps, relative, levels)
    return found


def _of_amount(mean: Floats, step: Floats, relative: Floats, levels: Floats) -> Floats:
    """A negative binomial number of steps, each covering half a step either side; or a gamma."""
    from scipy import stats

    size = 1 / np.maximum(relative + step / mean, 1 / _NEARLY_POISSON)
    found, coarse = np.empty((len(mean), 2)), (mean < _MANY_STEPS * step)[:, 0]
    found[~coarse] = stats.gamma.ppf(levels, size[~coarse]) * (mean / size)[~coarse]
    if coarse.any():
        step = step[coarse]
        steps, size = mean[coarse] / step, 1 / np.maximum(relative[coarse], 1 / _NEARLY_POISSON)
        counts = stats.nbinom.ppf(levels, size, np.minimum(size / (size + steps), 1))
        found[coarse] = step * np.maximum(counts + np.array([-0.5, 0.5]), 0)
    return found


def _of_share(mean: Floats, errors: Floats, dispersion: float, levels: Floats) -> Floats:
    """A binomial share of as many trials as give its variance, interpolated between the counts."""
    from scipy.special import betainc

    mean = np.minimum(mean, np.nextafter(1, 0))
    step = dispersion + (1 - dispersion) * errors**2 / (mean * (1 - mean))
    trials = 1 / np.clip(step, 1 / _NEARLY_POISSON, 1)
    # The chance of at most k successes is continuous in k, from 0 at −1 to 1 at all the trials.
    low, high = np.full((len(mean), 2), -1.0), np.tile(trials, 2)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = betainc(trials - middle, middle + 1, 1 - mean) < levels
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    found = np.clip((low + 0.5) / trials, 0, 1)
    # An edge that is likelier than the tail belongs to the interval.
    edges = np.hstack([1 - mean, mean]) ** trials > levels[0]
    return np.where(edges, [0.0, 1.0], found)
