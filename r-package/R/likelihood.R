#' Likelihood, deviance and influence
#'
#' These are on the scale of [stats::glm()], so [stats::AIC()] and [stats::BIC()] compare a fit with
#' a linear or generalised linear model. The link and each curve count for their effective degrees
#' of freedom. With `link = "linear"` the values are those of `glm()`.
#'
#' The likelihood is that of the family's own distribution, although the fit does not assume it. As
#' in `glm()`'s quasi-families, fractions and counts that are not whole have none. Sampling weights
#' are scaled to average one. With clusters, `df.residual()` is their number less one, which is
#' what other packages' tests need; `glance()` always counts the rows.
#'
#' @param object,model A fit from [simfit()].
#' @param ... Not used: any other argument is an error.
#' @returns As for a `glm`. `family()` gives the GLM that a straight link amounts to. The leverages
#'   are those of the model linearised at the fit; with `freq_weights`, they and Cook's distances
#'   are for one of the observations that a row stands for.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' AIC(fit, lm(Ozone ~ Wind + Temp, data = airquality))
#' which.max(cooks.distance(fit))
#' @importFrom stats logLik
#' @export
logLik.simfit <- function(object, ...) {
  check_dots("logLik", ...)
  found <- fit_statistics(object)
  structure(found$logLik, df = found$df.logLik, nobs = object$nobs, class = "logLik")
}

#' @rdname logLik.simfit
#' @importFrom stats deviance
#' @export
deviance.simfit <- function(object, ...) {
  check_dots("deviance", ...)
  fit_statistics(object)$deviance
}

#' @rdname logLik.simfit
#' @importFrom stats df.residual
#' @export
df.residual.simfit <- function(object, ...) {
  check_dots("df.residual", ...)
  if (is.finite(object$df.residual)) object$df.residual else fit_statistics(object)$df.residual
}

# The default method would count the coefficients, and miss the link.
#' @rdname logLik.simfit
#' @importFrom stats sigma
#' @export
sigma.simfit <- function(object, ...) {
  check_dots("sigma", ...)
  found <- fit_statistics(object)
  if (found$family %in% c("binomial", "poisson")) 1 else sqrt(found$dispersion)
}

#' @rdname logLik.simfit
#' @importFrom stats family
#' @export
family.simfit <- function(object, ...) {
  check_dots("family", ...)
  switch(fit_statistics(object)$family,
    gaussian = stats::gaussian(), binomial = stats::binomial(), poisson = stats::poisson(),
    gamma = stats::Gamma("log")
  )
}

#' @rdname logLik.simfit
#' @importFrom stats hatvalues
#' @export
hatvalues.simfit <- function(model, ...) {
  check_dots("hatvalues", ...)
  row_influence(model, "hat")
}

#' @rdname logLik.simfit
#' @importFrom stats cooks.distance
#' @export
cooks.distance.simfit <- function(model, ...) {
  check_dots("cooks.distance", ...)
  row_influence(model, "cook")
}

row_influence <- function(fit, measure) {
  labels <- row.names(training_frame(fit))
  values <- engine("influence", fit = held(fit, rows = TRUE))[[measure]]
  stats::naresid(fit$na.action, stats::setNames(values, labels))
}

#' Absorbed fixed effects
#'
#' The effects after the bar in a formula such as `y ~ x | firm + year`. The generic `fixef()` of
#' nlme, which fixest and lme4 share, gives the same.
#'
#' @param object A fit from [simfit()].
#' @returns A list with a named vector for each term, on the family's scale: the mean, the log odds
#'   or the log of the mean. Each averages about zero, since the link holds the constant.
#' @examplesIf has_engine()
#' fixed_effects(simfit(Ozone ~ Wind + Temp | Month, data = airquality))
#' @export
fixed_effects <- function(object) {
  found <- engine("fixed_effects", fit = held(object))
  if (!length(found)) fail("the fit has no fixed effects; they follow a bar, as in y ~ x | firm")
  effects <- lapply(found, function(term) stats::setNames(term$values, term$levels))
  stats::setNames(effects, vapply(found, `[[`, "", "term"))
}

#' @exportS3Method nlme::fixef
fixef.simfit <- function(object, ...) {
  check_dots("fixef", ...)
  fixed_effects(object)
}
