#' Monotonicity directions
#'
#' Finds whether the response rises or falls with each predictor, the others being held fixed. The
#' signs of a linear fit are these directions when the predictors are independent or elliptical,
#' and can be confidently wrong otherwise, so each verdict rests on a check that adjusts for the
#' other predictors nonlinearly.
#'
#' @inheritParams simfit
#' @param formula A formula as in [stats::lm()], or a fit from [simfit()], whose rows, weights and
#'   clusters are then used.
#' @param data,subset,na.action,contrasts As in [stats::lm()].
#' @param ... `cov_type` and `cov_kwds`, as in [simfit()].
#' @param alpha The probability that the verdicts include a false one.
#' @returns A list of class `simdirections`, with `print`, `summary`, `coef`, `vcov`, `confint`,
#'   `nobs`, `tidy` and `plot` methods. Its elements include:
#'   \describe{
#'     \item{`verdict`, `reason`}{1, -1, or 0 with the reason. This is what to act on.}
#'     \item{`coefficients`, `signs`}{The linear fit.}
#'     \item{`table`}{The linear fit beside the check, with disagreements marked.}
#'     \item{`constraints`}{The verdicts by the data's own variables, as gradient-boosting
#'       libraries take them.}
#'     \item{`joint_tests`}{Tests of terms with several columns, such as factors.}
#'     \item{`sign_stability`}{A lower bound on the chance that every sign is the population's.}
#'   }
#'   `required_nobs()` gives the sample size at which `sign_stability` reaches `1 - eta`.
#' @references M. Magdon-Ismail and J. Sill, "A linear fit gets the correct monotonicity
#'   directions".
#' @examplesIf has_engine()
#' directions <- monotonicity_directions(Ozone ~ Solar.R + Wind + Temp, data = airquality)
#' directions
#' directions$constraints
#' required_nobs(directions, eta = 0.01)
#' @export
monotonicity_directions <- function(formula, data = NULL, subset = NULL, weights = NULL,
                                    na.action = getOption("na.action"), ..., freq_weights = NULL,
                                    cluster = NULL, contrasts = NULL, alpha = 0.05) {
  if (inherits(formula, "simfit")) {
    if (nargs() > 1) fail("a fit's directions take no other arguments; give a formula instead")
    return(new_directions(engine("fit_directions", fit = held(formula, rows = TRUE))))
  }
  check_options("monotonicity_directions", c("cov_type", "cov_kwds"), ...names(), ...length())
  given <- list(
    subset = substitute(subset), weights = substitute(weights),
    freq_weights = substitute(freq_weights), cluster = substitute(cluster)
  )
  options <- list(..., alpha = alpha)
  request <- prepare(formula, data, given, na.action, contrasts, options, variables = TRUE)
  new_directions(
    engine("directions", rows = request$design, options = request$options, groups = request$groups),
    match.call()
  )
}

new_directions <- function(found, call = NULL) {
  table <- list2DF(found$table)
  table$disagree <- as.logical(table$disagree)
  named <- function(x) stats::setNames(x, table$term)
  parts <- list(
    verdict = named(table$verdict), reason = named(table$reason), signs = named(table$sign),
    coefficients = named(table$coef), vcov = square(found$vcov, table$term), table = table,
    constraints = stats::setNames(found$constraints, found$variables),
    joint_tests = list2DF(found$joint_tests), call = call
  )
  own <- c("sign_stability", "kappa", "sd", "nobs", "alpha", "cov_type", "tables")
  structure(c(parts, found[own]), class = "simdirections")
}

#' @rdname monotonicity_directions
#' @param x The result of `monotonicity_directions()`.
#' @param eta The chance allowed that some sign is wrong.
#' @param bound `"gaussian"`, or the more cautious `"chebyshev"`.
#' @export
required_nobs <- function(x, eta = 0.05, bound = c("gaussian", "chebyshev")) {
  if (!inherits(x, "simdirections")) fail("x must come from monotonicity_directions()")
  kappa <- doubles(x$kappa[!is.na(x$kappa)])
  bound <- one_of(bound, c("gaussian", "chebyshev"))
  engine("required_nobs", kappa = kappa, eta = pack_option(eta, "eta"), bound = bound)
}

#' @export
print.simdirections <- function(x, ...) {
  print_call(x$call)
  for (table in x$tables) print_table(table)
  invisible(x)
}

#' @export
summary.simdirections <- function(object, ...) {
  check_dots("summary", ...)
  object
}

#' @export
vcov.simdirections <- function(object, complete = TRUE, ...) {
  check_dots("vcov", ...)
  warn_slopes(object)
  keep <- complete | !is.na(object$coefficients)
  object$vcov[keep, keep, drop = FALSE]
}

#' @export
confint.simdirections <- function(object, parm, level = 0.95, ...) {
  check_dots("confint", ...)
  warn_slopes(object)
  limits_matrix(slope_limits(object, level), object$table$term, level, if (!missing(parm)) parm)
}

# The limits of the linear slopes, or with `prefix = "check_"` of the checked ones.
slope_limits <- function(x, level, prefix = "") {
  part <- function(name) doubles(x$table[[paste0(prefix, name)]])
  list2DF(engine(
    "limits", estimate = part("coef"), se = part("std_err"), df = part("df"),
    alpha = alpha_of(level)
  ))
}

warn_slopes <- function(x) warn_withheld(x$reason[is.na(x$table$std_err) & !is.na(x$coefficients)])

#' @export
nobs.simdirections <- function(object, ...) object$nobs
