"""Simulated single-index designs, with their population values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

LINKS = {
    "linear": lambda t: t,
    "logistic": lambda t: 4 * expit(2 * t),
    "exponential": lambda t: np.exp(0.6 * t),
    "cubic": lambda t: t + 0.2 * t**3,
    "saturating": lambda t: 3 * np.tanh(0.6 * (t + 1)),
    "softplus": lambda t: np.logaddexp(0, 2 * t + 1),
    "probability": lambda t: 1 - np.exp(-np.exp(1.2 * t - 0.6)),
    "rare": lambda t: expit(1.5 * t - 3.8),
}


@dataclass(frozen=True)
class Simulation:
    predictors: str = "gaussian"
    link: str = "logistic"
    #: "gaussian", "growing" (with the mean), "t2", "binary" or "clustered".
    noise: str = "gaussian"
    #: The noise's standard deviation over the signal's.
    level: float = 0.5
    dominant: bool = False
    d: int = 10

    def __str__(self):
        name = f"{self.predictors} X, {self.link} link, {self.noise} noise"
        return name + (", dominant coefficient" if self.dominant else "")

    def draw_predictors(self, rng, n, groups=None):
        X = rng.normal(size=(n, self.d))
        if groups is not None:
            X = (X + rng.normal(size=(groups.max() + 1, self.d))[groups]) / np.sqrt(2)
        X[:, 1:] = 0.3 * X[:, :-1] + np.sqrt(0.91) * X[:, 1:]
        if self.predictors == "skewed":
            X = np.exp(0.8 * X)
        if self.predictors == "dummies":
            X[:, 1::2] = X[:, 1::2] > 0.5
        return X

    @cached_property
    def population(self):
        return self.draw_predictors(np.random.default_rng(12345), 1_000_000)

    @cached_property
    def coef(self):
        """Scaled so that the index has unit standard deviation."""
        w = np.resize([1, 0.8, -0.6, 0.5, 0.4, -0.3, 0.2, 0.7, 0, 0], self.d)
        w = w * np.r_[1, np.full(self.d - 1, 0.1 if self.dominant else 1)]
        return w / (self.population @ w).std()

    @cached_property
    def centre(self):
        return float(self.population.mean(axis=0) @ self.coef)

    def mean(self, X):
        return LINKS[self.link](X @ self.coef - self.centre)

    @cached_property
    def signal(self):
        """The mean response's lowest typical value, its mean and its standard deviation."""
        means = self.mean(self.population)
        return np.quantile(means, 0.001), means.mean(), means.std()

    @cached_property
    def effects(self):
        """Average marginal effects, which for a dummy are discrete changes."""
        X, u = self.population, LINKS[self.link]
        t = X @ self.coef - self.centre
        effects = np.mean((u(t + 1e-5) - u(t - 1e-5)) / 2e-5) * self.coef
        for j in range(1, self.d, 2) if self.predictors == "dummies" else ():
            low = t - X[:, j] * self.coef[j]
            effects[j] = np.mean(u(low + self.coef[j]) - u(low))
        return effects

    @cached_property
    def link_points(self):
        """The index's deciles, in standard deviations from its mean."""
        return np.quantile(self.population @ self.coef, np.arange(1, 10) / 10) - self.centre

    def growth(self, mean):
        """The noise's relative standard deviation at each mean."""
        low, average, _ = self.signal
        growing = 0.1 + 0.9 * np.maximum(mean - low, 0) / (average - low)
        return growing if self.noise == "growing" else np.ones(len(mean))

    def draw(self, rng, n):
        """Predictors, response and any clusters: 50 of them, or 40 if n < 500."""
        groups = np.arange(n) % (50 if n >= 500 else 40) if self.noise == "clustered" else None
        X = self.draw_predictors(rng, n, groups)
        mean = self.mean(X)
        if self.noise == "binary":
            return X, (rng.random(n) < mean).astype(float), None
        noise = rng.standard_t(2, n) if self.noise == "t2" else rng.normal(size=n)
        noise *= self.growth(mean)
        if groups is not None:
            noise = (noise + rng.normal(size=groups.max() + 1)[groups]) / np.sqrt(2)
        return X, mean + self.level * self.signal[2] * noise, groups


def angle(a, b):
    """The angle between two lines, in degrees."""
    cosine = abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b)
    return float(np.degrees(np.arccos(min(cosine, 1))))
