"""scikit-learn estimators: thin adapters over :class:`simstat.SIM`."""

from __future__ import annotations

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

from simstat._types import Floats
from simstat.bridge import door
from simstat.design import columns
from simstat.estimation.run import with_estimates_of
from simstat.index.fit import ROWS_TO_PREDICT
from simstat.model import SIM, SIMResults


class _SIMEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        method: str = "auto",
        C: Any = None,
        power: int = 1,
        epsilon: float = 0,
        link: str = "spline",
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
        self.method = method
        self.C = C
        self.power = power
        self.epsilon = epsilon
        self.link = link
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
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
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
        sample_weight = door.per_row(sample_weight)
        model = counted = SIM(y, table, weights=sample_weight)
        if sample_weight is not None:
            weights = columns.read_weights(
                columns.as_series(sample_weight, "sample_weight"), "weights"
            )
            if not (weights % 1 > 0).any():
                counted = SIM(y, table, freq_weights=sample_weight)
        rows = counted.rows()
        if self.method == "auto" and rows.nobs < ROWS_TO_PREDICT * max(rows.X.shape[1], 3):
            options["method"] = "margin"
        self.results_ = model.fit(**options)
        if counted is not model:
            # To scikit-learn whole numbers mean repeated rows. They may as well be a survey's
            # weights, so the errors take each row to have been seen once.
            repeated = counted.fit(**options | {"cov_type": "HC0", "cov_kwds": None})
            record = with_estimates_of(self.results_.record, repeated.record)
            self.results_ = SIMResults(record, model)
        self.coef_ = self.results_.coefficients.values.copy()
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
    """Single-index regression. The parameters are those of :meth:`simstat.SIM.fit`.

    Attributes
    ----------
    results_ : SIMResults
        The full results, with the summary, standard errors and directions.
    coef_ : ndarray
        The index coefficients, one for each column once factors are coded.
    link_ : Link
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, leaving out rows with a missing value.

        Whole-number weights give the estimates of repeated rows. The standard errors always take
        the weights for sampling weights.
        """
        return self._fit(X, self._response(y), sample_weight)

    def predict(self, X: Any) -> Floats:
        """The mean response; NaN for a row with a missing value."""
        mean = self._mean(X)
        return 2 * mean - 1 if self.results_.record.schema.levels == (-1, 1) else mean


class SIMClassifier(ClassifierMixin, _SIMEstimator):
    """Binary choice with a learned link. Parameters and attributes are as for the regressor."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a two-valued ``y``; the second of ``classes_`` is the modelled level."""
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
        probability = self._mean(X)
        return np.column_stack([1 - probability, probability])

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class."""
        return logit(np.clip(self._mean(X), 1e-300, 1 - 1e-16))

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class. A row with a missing value has none, and gets NaN or None."""
        probability = self._mean(X)
        labels, unknown = self.classes_[(probability > 0.5).astype(int)], np.isnan(probability)
        if not unknown.any():
            return labels
        absent = np.array(np.nan if labels.dtype.kind in "iuf" else None)
        return np.where(unknown, absent, labels)
