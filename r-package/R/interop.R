#' simstat with sandwich, lmtest, marginaleffects and modelsummary
#'
#' @description
#' `lmtest::coeftest()`, `lmtest::coefci()` and `modelsummary::modelsummary()` report the fit's own
#' standard errors, p-values and limits, unless given another covariance. There are no classical
#' errors, so modelsummary's `vcov = "iid"` is refused.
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
#' the limits of [predict.simfit()], which keep a probability within 0 and 1.
#'
#' @name simfit-interop
#' @examplesIf has_engine() && requireNamespace("sandwich") && requireNamespace("lmtest")
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' lmtest::coeftest(fit, sandwich::vcovCL(fit, cluster = ~Day))
NULL

.onLoad <- function(libname, pkgname) {
  known <- getOption("marginaleffects_model_classes")
  options(marginaleffects_model_classes = union(known, "simfit"))
}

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
vcovHC.simfit <- function(x, type = c("HC3", "HC0", "HC1", "HC2"), ...) {
  check_dots("vcovHC", ..., .decisive = c("omega", "sandwich", "cluster"))
  type <- one_of(type, c("HC3", "HC0", "HC1", "HC2", "HC"))
  cov_type <- if (type == "HC") "HC0" else type
  free <- !is.na(x$coefficients)
  found <- engine("covariance", fit = held(x, rows = TRUE), cov_type = cov_type)
  found <- square(found, names(free))
  warn_coefficients(x, is.na(diag(found)))
  found[free, free, drop = FALSE]
}

# The default methods would work p-values and limits out again from the standard errors alone.
#' @exportS3Method lmtest::coeftest
coeftest.simfit <- function(x, vcov. = NULL, df = NULL, ..., save = FALSE) {
  if (!is.function(vcov.)) check_dots("coeftest", ...)
  table <- NextMethod()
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
  if (is.null(vcov.) && is.null(df)) stats::confint(x, parm, level) else NextMethod()
}

# For these labels modelsummary prints the fit's own errors, taking them to be classical ones. This
# is the only method that it tells of the label.
#' @exportS3Method modelsummary::glance_custom_internal
glance_custom_internal.simfit <- function(x, vcov_type = NULL, ...) {
  if (isTRUE(vcov_type %in% c("IID", "Classical", "Constant"))) {
    fail(
      "vcov = \"", tolower(vcov_type), "\" is not available: this fit's standard errors are ",
      x$cov_type, ". Leave vcov out to report them"
    )
  }
}

# marginaleffects averages over these rows. The default method looks the data up again by name. That
# gives its other columns too, but it may have changed, and has rows that the fit left out.
#' @exportS3Method insight::get_data
get_data.simfit <- function(x, ...) {
  live <- NextMethod()
  own <- x[["variables"]]
  if (is.null(own) || length(traced(x)) < length(x$sources)) {
    return(live)
  }
  labels <- row.names(x$model)
  if (NROW(live) != nrow(own) && all(labels %in% row.names(live))) live <- live[labels, ]
  if (all(vapply(names(own), function(name) same_values(live[[name]], own[[name]]), NA))) {
    return(live)
  }
  row.names(own) <- labels
  own
}

# The parameters of simstat/r/joint.py, which set_coef() leaves in the fit.
joint_parameters <- function(model) {
  if (!is.null(model[["joint"]])) {
    return(model$joint)
  }
  joint <- engine("joint", fit = held(model))
  d <- length(model$coefficients)
  link <- sprintf("(link %d)", seq_len(length(joint$values) - d - 1))
  names(joint$values) <- c(names(model$coefficients), "(scale)", link)
  joint$free <- setdiff(seq_along(joint$values), which(is.na(model$coefficients)))
  joint$estimates <- joint$values
  joint
}

# marginaleffects gets standard errors by moving one parameter at a time. A non-finite response to
# such a move withholds the standard errors that depend on that parameter, and no others.
moved <- function(joint) which(joint$values != joint$estimates)

#' @exportS3Method marginaleffects::get_coef
get_coef.simfit <- function(model, ...) {
  joint <- joint_parameters(model)
  withheld <- intersect(moved(joint), which(nzchar(model$reasons)))
  replace(joint$values, withheld, NA)[joint$free]
}

#' @exportS3Method marginaleffects::set_coef
set_coef.simfit <- function(model, coefs, ...) {
  joint <- joint_parameters(model)
  joint$values[joint$free] <- coefs
  model$joint <- joint
  free <- intersect(joint$free, seq_along(model$coefficients))
  model$coefficients[free] <- get_coef.simfit(model)[seq_along(free)]
  model
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.simfit <- function(model, vcov = NULL, ...) {
  if (isFALSE(vcov)) {
    return(NULL)
  }
  joint <- joint_parameters(model)
  own <- square(joint$vcov, names(joint$values))[joint$free, joint$free]
  if (is.matrix(vcov) && identical(dimnames(vcov), dimnames(own))) {
    return(vcov)
  }
  if (!is.null(vcov) && !isTRUE(vcov)) {
    fail("vcov would leave out the link's uncertainty; set cov_type or cluster in simfit()")
  }
  warn_withheld(joint$why)
  if (!nzchar(joint$why)) own
}

#' @exportS3Method marginaleffects::get_predict
get_predict.simfit <- function(model, newdata = model$variables, type = "response", mfx = NULL,
                               ...) {
  which <- switch(one_of(type, c("response", "index")), response = "mean", index = "index")
  joint <- model[["joint"]]
  new <- new_rows(model, newdata)$message
  fit <- held(model)
  estimate <- engine("predict", fit = fit, new = new, which = which, values = doubles(joint$values))
  # A contrast in a coefficient that rests on one row has no standard error. NA would not say so,
  # because marginaleffects drops the rows that have it.
  for (j in intersect(moved(joint), as.integer(joint$unsupported) + 1)) {
    involved <- engine("matrix", fit = fit, new = new)[, j] != 0
    variables <- joint$variables[[match(j, joint$unsupported + 1)]]
    estimate[which(involved & newdata[["term"]] %in% variables)] <- Inf
  }
  table <- data.frame(rowid = newdata[["rowid"]] %||% seq_along(estimate), estimate = estimate)
  if (which == "mean" && is.null(joint) && wants_row_limits(mfx)) {
    # marginaleffects' own limits are symmetric, and would let a probability pass 0 or 1.
    alpha <- alpha_of(mfx@conf_level)
    found <- engine("intervals", fit = fit, new = new, obs = FALSE, alpha = alpha)
    table[c("conf.low", "conf.high")] <- list(found$limits[, 1], found$limits[, 2])
  }
  table
}

# Whether the call `mfx` is to predictions(), for single rows and under the fit's own covariance.
# It does not pass on its `vcov` and `df`, so they are read from its frame.
wants_row_limits <- function(mfx) {
  !is.null(mfx) && identical(mfx@calling_function, "predictions") && isFALSE(mfx@by) &&
    is.null(mfx@hypothesis) && isTRUE(dynGet("vcov", FALSE) %||% TRUE) &&
    identical(dynGet("df", Inf), Inf)
}
