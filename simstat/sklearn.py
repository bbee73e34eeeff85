"""scikit-learn estimators: thin adapters over :class:`simstat.SIM`."""

from __future__ import annotations

import contextlib
from typing import Any, Self

import numpy as np
from scipy.special import logit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, column_or_1d
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("these estimators need scikit-learn: pip install scikit-learn") from error

import pandas as pd

from simstat import families
from simstat._types import Floats
from simstat.bridge import door
from simstat.design import columns
from simstat.design.response import read_family
from simstat.estimation.run import with_estimates_of
from simstat.index.fit import ROWS_TO_PREDICT
from simstat.model import SIM, SIMResults


class _SIMEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        curves: Any = None,
        method: str = "auto",
        C: Any = None,
        power: int = 1,
        epsilon: float = 0,
        link: str = "spline",
        monotone: bool = True,
        loss: str = "squared",
        normalize: str = "sd",
        cov_type: str = "HC3",
        cov_kwds: dict[str, Any] | None = None,
        variance_weighting: bool = False,
        start: Any = None,
        smoothing: Any = None,
        extrapolate: str = "damped",
        clip: bool = False,
        cv: Any = None,
    ) -> None:
        self.curves = curves
        self.method = method
        self.C = C
        self.power = power
        self.epsilon = epsilon
        self.link = link
        self.monotone = monotone
        self.loss = loss
        self.normalize = normalize
        self.cov_type = cov_type
        self.cov_kwds = cov_kwds
        self.variance_weighting = variance_weighting
        self.start = start
        self.smoothing = smoothing
        self.extrapolate = extrapolate
        self.clip = clip
        self.cv = cv

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, self.curves is None
        return tags

    def _table(self, X: Any, *, reset: bool) -> Any:
        """Frames keep their names and factors; anything else gets scikit-learn's checks."""
        frame = columns.as_frame(X) if hasattr(X, "columns") else None
        if frame is None:
            masked = np.ma.isMaskedArray(X)
            X = columns.unmasked(X) if masked else X
            X = check_array(X, "csr", ensure_all_finite=False, estimator=self, input_name="X")
        elif not reset and set(frame.columns) == set(getattr(self, "feature_names_in_", ())):
            frame = frame[self.feature_names_in_]
        X = X if frame is None else frame
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _response(self, y: Any) -> Any:
        if y is None:
            raise ValueError("SIM requires y to be passed, but the target y is None")
        return y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        table, options = self._table(X, reset=True), self.get_params()
        options |= {"n_jobs": 1, "progress": False}
        terms = {"curves": options.pop("curves"), "family": options.pop("family", "auto")}
        sample_weight = door.per_row(sample_weight)
        model = counted = SIM.from_design(door.from_arrays(y, table, sample_weight, **terms))
        if sample_weight is not None:
            weights = columns.read_weights(
                columns.as_series(sample_weight, "sample_weight"), "weights"
            )
            if not (weights % 1 > 0).any():
                counted = SIM.from_design(door.from_arrays(y, table, None, sample_weight, **terms))
        rows = counted.rows()
        straight = model.schema.columns_of("index", curved=False)
        few_rows = rows.nobs < ROWS_TO_PREDICT * max(rows.X.shape[1], 3)
        plain = len(straight) == rows.X.shape[1] and self.monotone and self.link != "linear"
        # The margin method predicts better from few rows, but knows nothing of counts or shares.
        suited = model.schema.family == "gaussian" or model.schema.levels is not None
        if self.method == "auto" and few_rows and plain and suited:
            options["method"] = "margin"
        self.results_ = model.fit(**options)
        if counted is not model:
            # To scikit-learn whole numbers mean repeated rows. They may as well be a survey's
            # weights, so the errors take each row to have been seen once.
            repeated = counted.fit(**options | {"cov_type": "HC0", "cov_kwds": None})
            record = with_estimates_of(self.results_.record, repeated.record)
            self.results_ = SIMResults(record, model)
        self.coef_ = np.full(rows.X.shape[1], np.nan)
        self.coef_[straight] = self.results_.coefficients.values
        if (intercept := getattr(model.schema.encoder, "intercept", None)) is not None:
            self.coef_ = np.insert(self.coef_, intercept, 0)
        self.link_ = self.results_.link
        return self

    def _mean(self, X: Any) -> Floats:
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.dtype == object and hasattr(self, "feature_names_in_"):
            X = pd.DataFrame(X, columns=self.feature_names_in_)
        return np.array(self.results_.predict(self._table(X, reset=False)))


class SIMRegressor(RegressorMixin, _SIMEstimator):
    """Single-index regression.

    Parameters
    ----------
    family : {"auto", "gaussian", "binomial", "poisson", "gamma"} or a statsmodels family
        As for :class:`simstat.SIM`.
    curves : list or mapping, optional
        The columns that enter the index through a curve, by name or position. A mapping gives
        each a shape: "free", "increasing", "decreasing" or "verdict".
    method, C, power, epsilon, link, monotone, loss, normalize, cov_type, cov_kwds
        As for :meth:`simstat.SIM.fit`.
    variance_weighting, start, smoothing, extrapolate, clip, cv
        Likewise.

    Attributes
    ----------
    results_ : SIMResults
        The full results, with the summary, standard errors and directions.
    coef_ : ndarray
        The index coefficients, one for each column once factors are coded; NaN for a curve.
    link_ : Link

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.tanh(0.8 * X[:, 0] - 0.6 * X[:, 1]) + 0.1 * rng.normal(size=500)
    >>> SIMRegressor(normalize="norm").fit(X, y).coef_.round(1).tolist()
    [0.8, -0.6]
    """

    def __init__(
        self,
        *,
        family: Any = "auto",
        curves: Any = None,
        method: str = "auto",
        C: Any = None,
        power: int = 1,
        epsilon: float = 0,
        link: str = "spline",
        monotone: bool = True,
        loss: str = "squared",
        normalize: str = "sd",
        cov_type: str = "HC3",
        cov_kwds: dict[str, Any] | None = None,
        variance_weighting: bool = False,
        start: Any = None,
        smoothing: Any = None,
        extrapolate: str = "damped",
        clip: bool = False,
        cv: Any = None,
    ) -> None:
        super().__init__(
            curves=curves,
            method=method,
            C=C,
            power=power,
            epsilon=epsilon,
            link=link,
            monotone=monotone,
            loss=loss,
            normalize=normalize,
            cov_type=cov_type,
            cov_kwds=cov_kwds,
            variance_weighting=variance_weighting,
            start=start,
            smoothing=smoothing,
            extrapolate=extrapolate,
            clip=clip,
            cv=cv,
        )
        self.family = family

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(TypeError, ValueError):
            # A family that is not known is reported by fit().
            tags.target_tags.positive_only = families.links().get(read_family(self.family)) == "log"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, leaving out rows with a missing value.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (n, d)
        y : array_like, shape (n,)
        sample_weight : array_like, shape (n,), optional
            Whole numbers give the estimates of repeated rows. The standard errors always take
            the weights for sampling weights.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> SIMRegressor().fit(X, [1, 2, 4, 4, 5, 7]).n_features_in_
        1
        """
        return self._fit(X, self._response(y), sample_weight)

    def predict(self, X: Any) -> Floats:
        """The mean response.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (m, d)

        Returns
        -------
        ndarray, shape (m,)
            NaN for a row with a missing value.

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> SIMRegressor().fit(X, [2, 4, 6, 8, 10, 12]).predict([[3.5]]).round().tolist()
        [7.0]
        """
        mean = self._mean(X)
        return 2 * mean - 1 if self.results_.record.schema.levels == (-1, 1) else mean


class SIMClassifier(ClassifierMixin, _SIMEstimator):
    """Binary choice with a learned link.

    Parameters
    ----------
    curves, method, C, power, epsilon, link, monotone, loss, normalize, cov_type, cov_kwds
        As for :class:`SIMRegressor`.
    variance_weighting, start, smoothing, extrapolate, clip, cv
        Likewise.

    Attributes
    ----------
    classes_ : ndarray, shape (2,)
        The labels. The second is the modelled level.
    results_, coef_, link_
        As for :class:`SIMRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.where(X[:, 0] - X[:, 1] + rng.logistic(size=500) > 0, "yes", "no")
    >>> np.sign(SIMClassifier().fit(X, y).coef_).tolist()
    [1.0, -1.0]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, leaving out rows with a missing value.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (n, d)
        y : array_like, shape (n,)
            Two labels of any type.
        sample_weight : array_like, shape (n,), optional
            As for :meth:`SIMRegressor.fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> SIMClassifier().fit(X, list("aababb")).classes_.tolist()
        ['a', 'b']
        """
        y = self._response(y)
        known = np.array(y[pd.notna(y)].tolist())
        kind = type_of_target(known, input_name="y", raise_unknown=True)
        if kind != "binary":
            raise ValueError(f"Only binary classification is supported, but y is {kind}")
        self.classes_ = np.unique(known)
        labels = pd.Series(y, copy=False).astype(pd.CategoricalDtype(self.classes_))
        if isinstance(y, pd.Series):
            return self._fit(X, labels.cat.reorder_categories(self.classes_), sample_weight)
        return self._fit(X, labels.array, sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (m, d)

        Returns
        -------
        ndarray, shape (m, 2)
            In the order of ``classes_``; NaN for a row with a missing value.

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> SIMClassifier().fit(X, list("aababb")).predict_proba([[3.5]]).round(1).tolist()
        [[0.5, 0.5]]
        """
        probability = self._mean(X)
        return np.column_stack([1 - probability, probability])

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (m, d)

        Returns
        -------
        ndarray, shape (m,)

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> (SIMClassifier().fit(X, list("aababb")).decision_function([[1], [6]]) > 0).tolist()
        [False, True]
        """
        return logit(np.clip(self._mean(X), 1e-300, 1 - 1e-16))

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class.

        Parameters
        ----------
        X : array_like, data frame or sparse array, shape (m, d)

        Returns
        -------
        ndarray, shape (m,)
            A row with a missing value has no class, and gets NaN or None.

        Examples
        --------
        >>> X = [[1], [2], [3], [4], [5], [6]]
        >>> SIMClassifier().fit(X, list("aababb")).predict([[1], [6]]).tolist()
        ['a', 'b']
        """
        probability = self._mean(X)
        labels, unknown = self.classes_[(probability > 0.5).astype(int)], np.isnan(probability)
        if not unknown.any():
            return labels
        absent = np.array(np.nan if labels.dtype.kind in "iuf" else None)
        return np.where(unknown, absent, labels)
