#' Test restrictions and ratios
#'
#' `wald_test()` tests linear restrictions jointly, and refuses those that the normalisation makes
#' untestable. `fieller_ratio()` gives a ratio, such as a willingness to pay, with the values of it
#' that a test does not reject. Both take a fit's coefficients, its effects or its averaged
#' predictions.
#'
#' @param object A fit from [simfit()], or the result of [marginal_effects()] or
#'   [average_predictions()].
#' @param hypothesis Restrictions such as `"educ = 2 * exper"` in the names that `coef()` gives,
#'   which are never evaluated as R code; or a matrix with a column for each estimate, in order or
#'   by name.
#' @param rhs The values of the restrictions in a matrix; zero by default.
#' @param numerator,denominator An estimate's name, or a sum of multiples of them.
#' @param level The confidence level.
#' @returns An `htest`; or a data frame of one row, with the ratio's `estimate`, `conf.low` and
#'   `conf.high`. If the denominator may be zero the limits are infinite, with the `reason`, and
#'   `excluded.low` and `excluded.high` bound any range that the data do rule out.
#' @seealso [anova.simfit()]
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + Wind + Temp + factor(Month), data = airquality)
#' wald_test(fit, "Wind = -2 * Temp")
#' fieller_ratio(fit, "Wind", "Temp")
#' @export
wald_test <- function(object, hypothesis, rhs = NULL) {
  subject <- tested(object)
  if (is.character(hypothesis)) {
    if (!is.null(rhs)) fail("rhs goes with a matrix; write the values into the text instead")
    label <- toString(hypothesis)
    hypothesis <- texts(hypothesis)
  } else {
    label <- "linear restrictions"
    names <- names(stats::coef(object))
    hypothesis <- doubles(by_coefficient(rbind(hypothesis), names, "hypothesis"))
    if (!length(rhs) %in% c(0, 1, nrow(hypothesis))) {
      fail("rhs has ", length(rhs), " values for ", nrow(hypothesis), " restrictions")
    }
    rhs <- doubles(rep_len(rhs %||% 0, nrow(hypothesis)))
  }
  found <- engine("wald_test", subject = subject, hypothesis = hypothesis, rhs = rhs)
  clustered <- length(found$df) == 2
  test <- list(
    statistic = stats::setNames(found$statistic, if (clustered) "F" else "Chisq"),
    parameter = stats::setNames(found$df, if (clustered) c("num df", "denom df") else "df"),
    p.value = found$p, method = "Wald test", data.name = label
  )
  structure(test, class = "htest")
}

#' @rdname wald_test
#' @export
fieller_ratio <- function(object, numerator, denominator, level = 0.95) {
  parts <- c(name_list(numerator), name_list(denominator))
  if (length(numerator) != 1 || length(denominator) != 1) {
    fail("numerator and denominator must be one piece of text each")
  }
  found <- engine(
    "ratio", subject = tested(object), numerator = parts[[1]], denominator = parts[[2]],
    alpha = alpha_of(level)
  )
  list2DF(c(list(numerator = numerator, denominator = denominator), found))
}

# A fit or its effects, as the engine takes them back for a test.
tested <- function(object) {
  if (inherits(object, "simeffects")) effects_message(object) else held(object)
}
