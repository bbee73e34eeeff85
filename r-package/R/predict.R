#' Predict from a single-index model
#'
#' @param object A fit from [simfit()].
#' @param newdata A data frame, whose columns are matched by name; by default the training rows.
#'   Every row is kept, and one with a missing value gets `NA`.
#' @param type The mean `"response"`, which is a probability for a two-valued response, or the
#'   `"index"`.
#' @param se.fit Whether to add the standard error of the mean.
#' @param interval An interval for the mean (`"confidence"`) or for a new observation
#'   (`"prediction"`). Both allow for the error in the index and in the link.
#' @param level The confidence level.
#' @param na.action Only `na.pass`, which keeps every row.
#' @param ... Not used: any other argument is an error.
#' @returns As for [stats::predict.lm()]: a vector; with an interval, a matrix with the columns
#'   `fit`, `lwr` and `upr`; with `se.fit`, a list of that and the standard errors.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' predict(fit, data.frame(Wind = c(5, 15), Temp = 80), interval = "confidence")
#' @importFrom stats predict
#' @export
predict.simfit <- function(object, newdata = NULL, type = c("response", "index"), se.fit = FALSE,
                           interval = c("none", "confidence", "prediction"), level = 0.95,
                           na.action = stats::na.pass, ...) {
  check_dots("predict", ...)
  type <- one_of(type, c("response", "index"))
  interval <- one_of(interval, c("none", "confidence", "prediction"))
  se.fit <- flag(se.fit)
  if (!identical(match.fun(na.action), stats::na.pass)) {
    fail("na.action must be na.pass: predict() keeps every row, with NA for an incomplete one")
  }
  new <- if (!is.null(newdata)) new_rows(object, newdata)
  labels <- new$labels %||% row.names(training_frame(object))
  pad <- function(x) if (is.null(new)) stats::napredict(object$na.action, x) else x
  if (!se.fit && interval == "none") {
    if (is.null(new)) {
      return(pad(if (type == "index") object$index else object$fitted.values))
    }
    which <- if (type == "index") "index" else "mean"
    values <- engine("predict", fit = held(object), new = new$message, which = which)
    return(stats::setNames(values, labels))
  }
  if (type == "index") fail("standard errors and intervals are for type = \"response\"")
  obs <- interval == "prediction"
  found <- engine(
    "intervals", fit = held(object, rows = obs || is.null(new)), new = new$message, obs = obs,
    alpha = alpha_of(level)
  )
  warn_withheld(found$why)
  fit <- stats::setNames(found$fit, labels)
  if (interval != "none") fit <- cbind(fit, lwr = found$limits[, 1], upr = found$limits[, 2])
  if (!se.fit) {
    return(pad(fit))
  }
  list(fit = pad(fit), se.fit = pad(stats::setNames(found$se, labels)), df = object$df.residual)
}

#' The link and its confidence band
#'
#' The link maps the index to the mean response; a GLM would call it the inverse link.
#'
#' @inheritParams predict.simfit
#' @param index Values of the index; by default a grid across those of the training rows.
#' @returns A data frame of the `index`, the link's `estimate`, `std.error`, pointwise `conf.low`
#'   and `conf.high`, and its `slope`.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' link_curve(fit, quantile(predict(fit, type = "index")))
#' @export
link_curve <- function(object, index = NULL, level = 0.95) {
  if (!is.null(index) && !is.numeric(index)) fail("index must be numeric")
  found <- engine("link", fit = held(object), index = doubles(c(index)), alpha = alpha_of(level))
  warn_withheld(found$why)
  list2DF(found$table)
}

#' Marginal effects
#'
#' The effect of each of the data's variables on the mean response, through every term that it
#' enters. The standard errors allow for the index, the link and the sampling of the rows.
#'
#' @inheritParams predict.simfit
#' @param at `"overall"` averages over the rows, and `"mean"` holds the variables at their means.
#' @param dummy Whether a two-valued number gets a discrete change, as a factor always does.
#' @returns A data frame with the columns of [tidy.simfit()], and also `discrete`, and the `reason`
#'   for any `NA`.
#' @examplesIf has_engine()
#' marginal_effects(simfit(Ozone ~ log(Wind) + Temp + factor(Month), data = airquality))
#' @export
marginal_effects <- function(object, at = c("overall", "mean"), dummy = TRUE, level = 0.95) {
  at <- one_of(at, c("overall", "mean"))
  fit <- held(object, rows = TRUE)
  for (name in names(object$sources)) {
    if (at == "mean" && length(shared <- shared_variables(object, name))) {
      fail(name, " has no value at the mean of ", shared[1], ": make it a column of the data")
    }
  }
  table <- list2DF(
    engine("effects", fit = fit, at = at, dummy = flag(dummy), alpha = alpha_of(level))
  )
  table$discrete <- as.logical(table$discrete)
  warn_withheld(stats::setNames(table$reason, table$term)[!is.na(table$estimate)])
  table
}
