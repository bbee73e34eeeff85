"""The model and its results: data in, options checked, and a fit that can be saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

from simstat._types import Floats, Matrix
from simstat.bridge import door
from simstat.design.atoms import PREDICTORS
from simstat.design.containers import held_by_dask, in_memory_only
from simstat.design.dependence import check_labels, read_covariance
from simstat.design.design import Design, Schema, required
from simstat.design.splits import read_splits
from simstat.estimation import retention
from simstat.estimation.record import Record
from simstat.estimation.run import run_fit, with_start
from simstat.index.options import FitOptions, read_costs, read_smoothings
from simstat.links.fitting import LinkOptions
from simstat.results.index import IndexResults

if TYPE_CHECKING:
    from simstat.io.storage import File
    from simstat.partitions.reading import LazyModel


class SIM:
    """The single-index model ``y = u(w'x) + noise``, with an unknown increasing link ``u``.

    In general ``g(mean of y) = u(index) + offset``, where ``g`` is the family's own link: the
    identity, logit or log. :meth:`from_formula` adds curves in the index, terms outside the link,
    fixed effects and instruments.

    Parameters
    ----------
    endog : array_like, shape (n,) or (n, 2)
        The response: numeric, or two-valued with any labels. With ``family="binomial"``, two
        columns are the successes and the failures.
    exog : array_like, data frame or SciPy sparse array, shape (n, d)
        The predictors. Text and categorical columns are factors. The link absorbs the
        intercept, so a column from ``add_constant`` is ignored.
    family : {"auto", "gaussian", "binomial", "poisson", "gamma"} or a statsmodels family
        ``"auto"`` is binomial for two values, and otherwise Gaussian. All are quasi-likelihoods:
        binomial takes fractions from 0 to 1, Poisson any values that are not negative, and gamma
        positive ones. A family object must have the link ``g``, which for gamma is the log.
    offset : array_like, shape (n,), or a column's name, optional
        Added to ``g(mean)`` with a coefficient of one. A column that is named is not a predictor,
        and is read from new data too. Values must be given again to ``predict``.
    exposure : array_like, shape (n,), or a column's name, optional
        Positive values whose log is an offset, for the Poisson and gamma families.
    weights : array_like, shape (n,), optional
        Sampling weights. Their scale never matters, and a zero drops the row.
    freq_weights : array_like, shape (n,), optional
        Counts: the same as repeating each row that many times.
    missing : {"drop", "raise"}
        What to do with a row that has a missing value.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2))
    >>> y = np.tanh(0.8 * X[:, 0] - 0.6 * X[:, 1]) + 0.1 * rng.normal(size=500)
    >>> SIM(y, X).fit(normalize="norm").params.round(1).tolist()
    [0.8, -0.6]
    """

    #: None once the data has been removed, and for a Dask DataFrame.
    design: Design | None
    _lazy: LazyModel | None = None

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        family: Any = "auto",
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        missing: str = "drop",
    ) -> None:
        design = door.from_arrays(
            endog,
            exog,
            family=family,
            offset=offset,
            exposure=exposure,
            weights=weights,
            freq_weights=freq_weights,
            missing=missing,
        )
        self.schema, self.design = design.schema, design.copy()

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: Any = "auto",
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        freq_weights: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build the model from a formula such as ``"y ~ log(x) + C(region) * z"``.

        Parameters
        ----------
        formula : str
            In formulaic's syntax, with these additions.

            ``s(x)``, ``s(x, shape="increasing")``
                A penalised curve. The other shapes are ``"decreasing"``, and ``"verdict"`` for
                the one that the monotonicity directions find.
            ``outside(a + C(site) + s(day))``
                Terms that are added after the link.
            ``offset(log(n))``
                A term with a coefficient of one.
            ``y ~ x | firm + region:year``
                Absorbed fixed effects. Singletons and groups with no information are dropped.
            ``y ~ x + [a + b ~ z1 + z2]``
                Endogenous regressors and their instruments.
            ``cbind(successes, failures) ~ x``
                A binomial response. So is ``successes + failures``, with ``family="binomial"``.
        data : data frame or dict of columns
            From pandas, Polars or PyArrow. A Dask DataFrame is fitted one partition at a time, and
            the offset, exposure, weights and clusters are then columns' names.
        family, offset, exposure, weights, freq_weights, missing
            As for :class:`SIM`. The offset, exposure and weights may name columns of ``data``.
        context : mapping, optional
            The functions and constants that the formula uses; by default the caller's namespace.

        Returns
        -------
        SIM

        Examples
        --------
        >>> from statsmodels.datasets import grunfeld
        >>> data = grunfeld.load_pandas().data
        >>> formula = "invest ~ s(log(value)) + capital + outside(year) | firm"
        >>> SIM.from_formula(formula, data, family="gamma").exog_names
        ['s(log(value))', 'capital', 'year']
        """
        from formulaic.utils.context import capture_context

        scope = capture_context(1) if context is None else context
        options = {"family": family, "offset": offset, "exposure": exposure}
        options |= {"weights": weights, "freq_weights": freq_weights, "missing": missing}
        if not held_by_dask(data):
            return cls.from_design(door.from_formula(formula, data, scope, **options))
        from simstat.partitions.reading import LazyModel

        model = cls.__new__(cls)
        model.design, model._lazy = (
            None,
            LazyModel.read(None, data, formula, scope or {}, **options),
        )
        return model

    @classmethod
    def from_design(cls, design: Design) -> Self:
        """Build the model from rows that have already been checked and coded.

        Parameters
        ----------
        design : Design
            It is copied.

        Returns
        -------
        SIM

        Examples
        --------
        >>> SIM.from_design(SIM([1, 3, 2, 5], [1, 2, 3, 4]).rows())
        <SIM 'y' on 1 columns, 4 rows>
        """
        # Parts of the results are computed on first use, by when the caller may have changed
        # the arrays they passed.
        return cls._of(design.schema, design.copy())

    @classmethod
    def _of(cls, schema: Schema, design: Design | None) -> Self:
        model = cls.__new__(cls)
        model.schema, model.design = schema, design
        return model

    @cached_property
    def schema(self) -> Schema:
        """What the design's columns mean. For a Dask DataFrame that takes a pass, or a fit.

        Returns
        -------
        Schema

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> list(model.schema.names)
        ['log2(x)']
        """
        from simstat.estimation.partitioned import read_schema

        assert self._lazy is not None
        return read_schema(self._lazy)

    @property
    def data(self) -> SimpleNamespace:
        """Where statsmodels' ``summary_col`` looks for the coefficients' names.

        Returns
        -------
        object
            With ``param_names``.

        Examples
        --------
        >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.data.param_names
        ['log2(x)']
        """
        straight = (self.schema.columns_of(kind, curved=False) for kind in PREDICTORS)
        return SimpleNamespace(param_names=[self.schema.names[j] for at in straight for j in at])

    def rows(self) -> Design:
        """The rows that the model kept, or an error if they have been removed.

        Returns
        -------
        Design

        Examples
        --------
        >>> SIM([1, None, 2, 5], [1, 2, 3, 4]).rows().labels.tolist()
        [0, 2, 3]
        """
        if self._lazy is not None:
            raise in_memory_only("this")
        return required(self.design)

    @property
    def endog(self) -> Floats:
        """The response in the kept rows: 0 and 1 for two labels, and the share for trials.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> data = {"y": [1, None, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.endog.tolist()
        [1.0, 2.0, 5.0]
        """
        return self.rows().outcome

    @property
    def exog(self) -> Matrix:
        """The predictors in the kept rows: those of the index, then those outside the link.

        A curve's column holds the values that it is a curve of. Offsets, fixed effects and
        instruments have no columns here.

        Returns
        -------
        ndarray or SciPy sparse array

        Examples
        --------
        >>> data = {"y": [1, None, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.exog.tolist()
        [[0.0], [2.0], [3.0]]
        """
        X, width = self.rows().X, len(self.exog_names)
        return X if width == X.shape[1] else X[:, :width]

    @property
    def endog_names(self) -> str:
        """The name of the response.

        Returns
        -------
        str

        Examples
        --------
        >>> data = {"y": [1, None, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.endog_names
        'y'
        """
        return self.schema.response

    @property
    def exog_names(self) -> list[str]:
        """The names of the columns of ``exog``.

        Returns
        -------
        list of str

        Examples
        --------
        >>> data = {"y": [1, None, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.exog_names
        ['log2(x)']
        """
        return [self.schema.names[j] for j in self.schema.columns_of(*PREDICTORS)]

    @property
    def formula(self) -> str | None:
        """The formula, if the model was built from one.

        Returns
        -------
        str or None

        Examples
        --------
        >>> data = {"y": [1, None, 2, 5], "x": [1, 2, 4, 8]}
        >>> model = SIM.from_formula("y ~ log2(x)", data)
        >>> model.formula
        'y ~ log2(x)'
        """
        return self._lazy.formula if self._lazy else self.schema.formula

    def fit(
        self,
        method: str = "auto",
        *,
        C: float | Sequence[float] | str | None = None,
        power: int = 1,
        epsilon: float = 0,
        link: str = "spline",
        monotone: bool = True,
        loss: str = "squared",
        normalize: str = "sd",
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        variance_weighting: bool = False,
        start: Any = None,
        smoothing: float | Sequence[float] | None = None,
        extrapolate: str = "damped",
        clip: bool = False,
        cv: Any = None,
        validation: Any = None,
        refit: str = "all",
        solver: str = "simplex",
        maxiter: int = 500,
        n_jobs: int = -1,
        progress: bool = True,
    ) -> SIMResults:
        """Estimate the index and the link.

        Parameters
        ----------
        method : {"auto", "sls", "margin"}
            ``"margin"`` is Vacek's estimator, solved exactly on every row. ``"sls"`` starts
            from it and refines by semiparametric least squares (by likelihood, for a two-valued
            response). ``"auto"`` refines whenever the rows allow standard errors, unless a
            search over ``C`` or ``smoothing`` was asked for.
        C : float, sequence of float or "cherkassky", optional
            The margin problem's cost, or the costs to choose among. By default it is chosen
            along a path by cross-validation. ``"cherkassky"`` is a grid from 0.75 to 12.
        power : {1, 2}
            The power of the margin problem's loss.
        epsilon : float
            Its insensitivity, in standard deviations of the response.
        link : {"spline", "linear", "smoothing_spline", "linear_spline", "isotonic"}
            The default is a cubic spline. ``"linear"`` is a straight link, which gives the
            family's ordinary GLM. Only these two have confidence bands.
        monotone : bool
            If False, the link may fall as well as rise.
        loss : {"squared", "huber"}
        normalize : "sd", "norm" or a column's name
            Scale the index to unit sample standard deviation, the coefficients to unit length,
            or that column's coefficient to ±1.
        cov_type : {"HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "bootstrap"}, optional
            By default HC3. With fixed effects, the default is to cluster by the first of them if
            it has at least 20 levels, and otherwise HC1.
        cov_kwds : dict, optional
            ``groups`` for clusters (one or two columns, their names, or those of fixed effects);
            ``maxlags`` for HAC; ``reps``, ``seed``, ``n_jobs``, ``progress`` and ``groups`` for
            the bootstrap.
        variance_weighting : bool
            Weight the rows by the inverse of the noise's variance along the index. That is more
            precise if the model is true, and changes what is estimated if it is not.
        start : array_like or mapping, optional
            Coefficients for the index's columns, in order or by name, from which the refinement
            starts too. It keeps whichever start ends best. A curve's is the slope of a line, and
            may go under its variable's name.
        smoothing : float or sequence of float, optional
            The link's roughness penalty, or those to choose among with ``C``. By default the
            data choose it, and the link bends only on evidence.
        extrapolate : {"damped", "constant", "linear"}
            The link's rule beyond the data.
        clip : bool
            Keep predictions within the range of the training response.
        cv : int, splitter or iterable of (train, test), optional
            The number of folds, a scikit-learn splitter, or the positions of each split's rows in
            the data. By default there are five folds, of which enough are run to hold out 500 rows.
        validation : array_like of bool or a column's name, optional
            Marks rows on which to choose ``C`` and ``smoothing`` instead of cross-validating.
        refit : {"all", "link", "none"}
            What is fitted to the validation rows too, once they have served.
        solver : {"simplex", "interior-point"}
        maxiter : int
            The most Newton steps that the refinement may take.
        n_jobs : int
            Threads for the folds and for passes over many rows, as in joblib. By default they
            are all the cores, or ``OMP_NUM_THREADS``. No result depends on their number.
        progress : bool
            Show a progress bar on a solve or a search that lasts, and on passes over Dask data.

        Returns
        -------
        SIMResults

        References
        ----------
        Vacek, "A practical SIM learning formulation with margin capacity control".
        Ichimura, "Semiparametric least squares (SLS) and weighted SLS estimation of
        single-index models".

        Examples
        --------
        >>> from statsmodels.datasets import anes96
        >>> model = SIM.from_formula("vote ~ selfLR + ClinLR", anes96.load_pandas().data)
        >>> (model.fit(cov_type="HC1").params > 0).to_dict()
        {'selfLR': True, 'ClinLR': False}
        """
        cov_kwds, validation = door.cov_keywords(cov_kwds), door.per_row(validation)
        options = FitOptions(
            method=method,
            costs=read_costs(C),
            power=power,
            epsilon=epsilon,
            solver=solver,
            link=LinkOptions(link, loss, extrapolate, clip),
            smoothings=read_smoothings(smoothing),
            validation=validation is not None,
            refit=refit,
            variance_weighting=variance_weighting,
            monotone=monotone,
            maxiter=maxiter,
            n_jobs=n_jobs,
            progress=progress,
        )
        if self._lazy is not None:
            from simstat.estimation.partitioned import fit_partitions

            dependence = (cov_type, cov_kwds)
            record = fit_partitions(self._lazy, options, cv, start, *dependence, normalize)
            self.schema = record.schema
            return SIMResults(record, self)
        design = self.rows()
        covariance = read_covariance(design, cov_type, cov_kwds)
        check_labels({"validation": validation}, cov_kwds.get("groups"))
        if (splits := read_splits(design, cv, validation, covariance.groups)) is not None:
            options = replace(options, cv=splits)
        options = with_start(options, start, design.schema)
        if covariance.kind == "bootstrap" and refit != "all":
            raise ValueError("cov_type='bootstrap' refits on all rows, so it needs refit='all'")
        return SIMResults(run_fit(design, options, covariance, normalize), self)

    def __repr__(self) -> str:
        if self._lazy is not None:
            return f"<SIM {self.formula!r} on {self._lazy.frame.npartitions} Dask partitions>"
        rows = "no data" if self.design is None else f"{self.design.nobs} rows"
        return f"<SIM {self.endog_names!r} on {len(self.exog_names)} columns, {rows}>"


class SIMResults(IndexResults):
    """A fitted single-index model; :meth:`simstat.SIM.fit` returns one.

    Where a standard error would be invalid it is NaN, and ``reasons`` and the summary say why.

    Parameters
    ----------
    record : Record
        All that the fit found.
    model : SIM, optional
        The model that was fitted; by default it is rebuilt from the record.

    Examples
    --------
    >>> from simstat import datasets
    >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.gaussian_mixture(300)).fit()
    >>> fit.params.index.tolist()
    ['x1', 'x2']
    """

    def __init__(self, record: Record, model: SIM | None = None) -> None:
        super().__init__(record)
        self.model = model or SIM._of(record.schema, record.design)

    def remove_data(self) -> None:
        """Forget the training rows. The summary and predictions, with intervals, still work.

        The levels of factors and the identifiers of fixed effects stay, since predictions need
        them.

        Examples
        --------
        >>> from simstat import datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.gaussian_mixture(300)).fit()
        >>> fit.remove_data()
        >>> fit.model
        <SIM 'y' on 2 columns, no data>
        """
        self._keep_summary()
        self.record = retention.without_rows(self.record)
        self.model = SIM._of(self.record.schema, None)
        # Directions that were read before may name a row.
        vars(self).pop("directions", None)

    def save(self, fname: File, remove_data: bool = False) -> None:
        """Write the fit to a file, atomically.

        Parameters
        ----------
        fname : path or binary file
        remove_data : bool
            Leave out of the file what :meth:`remove_data` would forget. The fit is not changed.
            A Dask DataFrame's rows are always left out.

        Examples
        --------
        >>> import io
        >>> from simstat import datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.gaussian_mixture(300)).fit()
        >>> fit.save(file := io.BytesIO(), remove_data=True)
        >>> file.tell() > 0
        True
        """
        from simstat.io import storage

        if remove_data or self.record.by_partition:
            self._keep_summary()
        storage.save(self.record, fname, remove_data)

    @classmethod
    def load(cls, fname: File, context: Mapping[str, Any] | None = None) -> Self:
        """Read a saved fit.

        Loading runs no code, but predicting evaluates the stored formula, so trust the file as
        you would its formula.

        Parameters
        ----------
        fname : path or binary file
        context : mapping, optional
            The formula's own functions; by default the caller's namespace.

        Returns
        -------
        SIMResults

        Examples
        --------
        >>> import io
        >>> from simstat import datasets
        >>> fit = SIM.from_formula("y ~ x1 + x2", datasets.gaussian_mixture(300)).fit()
        >>> fit.save(file := io.BytesIO())
        >>> SIMResults.load(io.BytesIO(file.getvalue())).params.equals(fit.params)
        True
        """
        from formulaic.utils.context import capture_context

        from simstat.io import storage

        scope = capture_context(1) if context is None else context
        return cls(storage.load(fname, scope or {}))

    def __reduce__(self) -> tuple[Any, ...]:
        if self.record.by_partition:
            self._keep_summary()
        return type(self), (retention.portable(self.record),)
