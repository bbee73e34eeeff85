#' simstat with other packages
#'
#' @description
#' `lmtest::coeftest()`, `lmtest::coefci()` and `modelsummary::modelsummary()` report the fit's own
#' standard errors, p-values and limits, unless given another covariance. There are no classical
#' errors, so modelsummary's `vcov = "iid"` is refused. modelsummary and texreg take a fit or its
#' [marginal_effects()], and need no Python. They show a curve by its effective degrees of freedom,
#' with the test that it is flat. texreg's `include.nobs`, `include.rsquared`, `include.adjrs`,
#' `include.aic`, `include.bic`, `include.loglik`, `include.deviance` and `include.rmse` work.
#'
#' `sandwich::vcovHC()` gives what `cov_type` would have. `sandwich::vcovCL()` and the other
#' sandwich estimators work from each row's influence on the reported coefficients, corrected for
#' leverage. The fit's own covariance also allows for a second-order error, which is not a sum over
#' rows, so `bread()` is a diagonal matrix that restores it: `sandwich(fit)` has exactly the HC3
#' standard errors. `vcovCL()` differs from `simfit(cluster = )` by small-sample factors: it
#' corrects each row for its leverage and multiplies by G / (G - 1), where the fit uses a cluster
#' jackknife.
#' Where the fit withholds a standard error, and for `method = "margin"`, the result is `NA`.
#' `vcovOPG()`, `vcovPC()` and `vcovCL()`'s types HC2 and HC3 assume a likelihood or a linear model,
#' and are refused.
#' Prefer `cluster =`, which also refuses too few clusters and reaches predictions and effects.
#'
#' marginaleffects is given the link's parameters as well as the index's, so its standard errors
#' allow for both. It treats the rows as fixed, whereas [marginal_effects()] adds their sampling
#' variance. Its `vcov` argument is refused, since a covariance of the coefficients alone would
#' leave out the link: set `cov_type` or `cluster` in the fit. `predictions()` for single rows has
#' the limits of [predict.simfit()], which keep a probability within 0 and 1. With absorbed fixed
#' effects it gets no standard errors. With instruments it averages every row over all the first
#' stage's residuals, where [marginal_effects()] holds each row's own. Predictions are linear in the
#' parameters that it is given, so `inferences(method = "simulation")` repeats the delta method.
#'
#' emmeans has a grid of the data's own variables, and means on the family's scale, as for a `glm`.
#' Absorbed fixed effects are at their average.
#'
#' insight's accessors work, as do `model_parameters()`, `ci()`, `p_value()` and `standard_error()`
#' in parameters, and `model_performance()` and `r2()` in performance. `compare_performance()` and
#' `insight::is_model()` have a closed list of classes; use [stats::AIC()] or modelsummary.
#'
#' The normalisation takes one degree of freedom from the index, so its coefficients cannot all be
#' zero. `marginaleffects::hypotheses(joint = )` and `mice::D1(larger, smaller)` test any smaller
#' set. `joint = TRUE`, `D1()` on one model and `D3()` are errors that say so.
#'
#' @name simfit-interop
#' @examplesIf has_engine() && requireNamespace("sandwich") && requireNamespace("lmtest")
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' lmtest::coeftest(fit, sandwich::vcovCL(fit, cluster = ~Day))
NULL

# As for lm(), aliased coefficients have no column.
sandwich_parts <- function(x) {
  labels <- row.names(training_frame(x))
  found <- engine("sandwich", fit = held(x, rows = TRUE))
  free <- !is.na(x$coefficients)
  dimnames(found[[1]]) <- list(labels, names(free))
  scale <- square(diag(found[[2]], length(free)), names(free))
  list(influence = found[[1]][, free, drop = FALSE], scale = scale[free, free, drop = FALSE])
}

#' @exportS3Method sandwich::estfun
estfun.simfit <- function(x, ...) {
  check_dots("estfun", ...)
  check_estimator(sys.function(sys.parent()), parent.frame())
  read_sandwich_clusters(x, parent.frame())
  warn_coefficients(x)
  influence <- sandwich_parts(x)$influence
  stats::naresid(x$na.action, nrow(influence) * influence)
}

# Some of sandwich's estimators take estfun() to be a likelihood's scores, or residuals times the
# model matrix. They are not generic, so they can be stopped only when they call it.
check_estimator <- function(caller, frame) {
  called <- function(name) identical(caller, getExportedValue("sandwich", name))
  refused <- if (called("vcovOPG")) {
    "vcovOPG() needs a likelihood's scores; use vcov() or vcovHC()"
  } else if (called("meatPC")) {
    "vcovPC() is for linear models; use vcovPL(), or cluster = in simfit()"
  } else if (called("meatHC")) {
    "meatHC() is for linear models; use vcovHC()"
  } else if (called("meatCL") && isTRUE(frame$type %in% c("HC2", "HC3"))) {
    paste0("vcovCL(type = \"", frame$type, "\") is for linear models; use cluster = in simfit()")
  }
  if (!is.null(refused)) fail(refused)
}

# sandwich looks up `cluster = ~firm` by evaluating the model's formula again, which it cannot do
# with s(), outside() or a bar. Its estimators call estfun() first, so they are given the values.
read_sandwich_clusters <- function(x, frame) {
  if (!is.null(roles_of(x$terms)) && identical(topenv(frame), asNamespace("sandwich"))) {
    if (inherits(frame$cluster, "formula")) frame$cluster <- list2DF(read_by(frame$cluster, x))
  }
}

#' @exportS3Method sandwich::bread
bread.simfit <- function(x, ...) sandwich_parts(x)$scale

# The default method draws positions among the fit's rows, and takes those rows of the whole data.
#' @exportS3Method sandwich::vcovBS
vcovBS.simfit <- function(x, ...) {
  if (!is.null(x$na.action) || !is.null(x$call$subset)) {
    fail(
      "vcovBS() would draw the wrong rows from a fit that left some out; ",
      "use cov_type = \"bootstrap\" in simfit()"
    )
  }
  NextMethod()
}

# The default method assumes that the scores are residuals times the model matrix.
#' @exportS3Method sandwich::vcovHC
vcovHC.simfit <- function(x, type = "HC3", ...) {
  check_dots("vcovHC", ..., .decisive = c("omega", "sandwich", "cluster"))
  type <- one_of(type, c("HC3", "HC0", "HC1", "HC2", "HC"))
  cov_type <- if (type == "HC") "HC0" else type
  free <- !is.na(x$coefficients)
  found <- engine("covariance", fit = held(x, rows = TRUE), cov_type = cov_type)
  found <- square(found, names(free))
  warn_coefficients(x, is.na(diag(found)))
  found[free, free, drop = FALSE]
}

# The default methods would work p-values and limits out again from the standard errors alone,
# and with df.residual(), which is not the tests' degrees of freedom.
#' @exportS3Method lmtest::coeftest
coeftest.simfit <- function(x, vcov. = NULL, df = NULL, ..., save = FALSE) {
  if (!is.function(vcov.)) check_dots("coeftest", ...)
  table <- NextMethod(df = df %||% x$df.residual)
  if (!is.null(vcov.) || !is.null(df)) {
    return(table)
  }
  table[] <- coefficient_matrix(x, engine("coefficients", fit = held(x), alpha = alpha_of(0.95)))
  structure(table, class = c("simfit_coeftest", class(table)), fit = held(x))
}

#' @export
confint.simfit_coeftest <- function(object, parm = NULL, level = 0.95, ...) {
  table <- engine("coefficients", fit = attr(object, "fit"), alpha = alpha_of(level))
  limits_matrix(table, rownames(object), level, parm)
}

#' @exportS3Method lmtest::coefci
coefci.simfit <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = NULL, ...) {
  if (!is.function(vcov.)) check_dots("coefci", ...)
  if (is.null(vcov.) && is.null(df)) {
    return(stats::confint(x, parm, level))
  }
  NextMethod(df = df %||% x$df.residual)
}
