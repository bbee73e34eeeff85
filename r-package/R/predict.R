# R's names for what can be predicted, and the engine's.
PREDICTION_TYPES <- c(response = "mean", link = "linear", index = "index")

#' Predict from a single-index model
#'
#' With an endogenous regressor the mean is structural: it is averaged over the first stage's
#' residuals, so new rows need no instruments. With absorbed fixed effects only averages have
#' standard errors: see [average_predictions()].
#'
#' @param object A fit from [simfit()].
#' @param newdata A data frame, whose columns are matched by name; by default the training rows.
#'   Every row is kept, and one with a missing value gets `NA`.
#' @param type The mean `"response"`, which is a probability for a two-valued response; that mean
#'   on the family's scale, as its log or its log odds (`"link"`); or the `"index"`.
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
predict.simfit <- function(object, newdata = NULL, type = c("response", "link", "index"),
                           se.fit = FALSE, interval = c("none", "confidence", "prediction"),
                           level = 0.95, na.action = stats::na.pass, ...) {
  check_dots("predict", ...)
  type <- one_of(type, names(PREDICTION_TYPES))
  which <- PREDICTION_TYPES[[type]]
  interval <- one_of(interval, c("none", "confidence", "prediction"))
  se.fit <- flag(se.fit)
  if (!identical(match.fun(na.action), stats::na.pass)) {
    fail("na.action must be na.pass: predict() keeps every row, with NA for an incomplete one")
  }
  new <- if (!is.null(newdata)) new_rows(object, newdata)
  labels <- new$labels %||% row.names(training_frame(object))
  pad <- function(x) if (is.null(new)) stats::napredict(object$na.action, x) else x
  if (!se.fit && interval == "none") {
    if (is.null(new) && type != "link") {
      return(pad(if (type == "index") object$index else object$fitted.values))
    }
    values <- engine("predict", fit = held(object, is.null(new)), new = new$message, which = which)
    return(pad(stats::setNames(values, labels)))
  }
  if (type == "index") fail("standard errors and intervals are not for type = \"index\"")
  obs <- interval == "prediction"
  if (obs && type == "link") fail("a prediction interval is for type = \"response\"")
  found <- engine(
    "intervals", fit = held(object, rows = obs || is.null(new)), new = new$message, obs = obs,
    alpha = alpha_of(level), which = which
  )
  warn_withheld(found$why)
  fit <- stats::setNames(found$fit, labels)
  if (interval != "none") fit <- cbind(fit, lwr = found$limits[, 1], upr = found$limits[, 2])
  if (!se.fit) {
    return(pad(fit))
  }
  list(fit = pad(fit), se.fit = pad(stats::setNames(found$se, labels)), df = object$df.residual)
}
