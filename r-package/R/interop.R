#' simstat with sandwich, lmtest, marginaleffects and modelsummary
#'
#' @description
#' `lmtest::coeftest()` and `modelsummary::modelsummary()` report the fit's own standard errors,
#' unless given another covariance.
#'
#' `sandwich::vcovHC()` gives what `cov_type` would have. `sandwich::vcovCL()` and the other
#' sandwich estimators work from each row's influence on the reported coefficients, corrected for
#' leverage. The fit's own covariance also allows for a second-order error, which is not a sum over
#' rows, so `bread()` is a diagonal matrix that restores it: `sandwich(fit)` has exactly the HC3
#' standard errors. `vcovCL()` differs from `simfit(cluster = )` by small-sample factors: it
#' corrects each row for its leverage and multiplies by G / (G - 1), where the fit uses a cluster
#' jackknife.
#' Where the fit withholds a standard error, and for `method = "margin"`, the result is `NA`.
#' Prefer `cluster =`, which also refuses too few clusters and reaches predictions and effects.
#'
#' marginaleffects is given the link's parameters as well as the index's, so its standard errors
#' allow for both. It treats the rows as fixed, whereas [marginal_effects()] adds their sampling
#' variance. Its `vcov` argument is refused, since a covariance of the coefficients alone would
#' leave out the link: set `cov_type` or `cluster` in the fit.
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
  influence <- sandwich_parts(x)$influence
  stats::naresid(x$na.action, nrow(influence) * influence)
}

#' @exportS3Method sandwich::bread
bread.simfit <- function(x, ...) sandwich_parts(x)$scale

# The default method assumes that the scores are residuals times the model matrix.
#' @exportS3Method sandwich::vcovHC
vcovHC.simfit <- function(x, type = c("HC3", "HC0", "HC1", "HC2"), ...) {
  found <- engine("covariance", fit = held(x, rows = TRUE), cov_type = match.arg(type))
  free <- !is.na(x$coefficients)
  square(found, names(free))[free, free, drop = FALSE]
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
get_predict.simfit <- function(model, newdata = model$variables, type = "response", ...) {
  which <- switch(match.arg(type, c("response", "index")), response = "mean", index = "index")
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
  data.frame(rowid = newdata[["rowid"]] %||% seq_along(estimate), estimate = estimate)
}
