#' Fit a single-index model
#'
#' Fits `y = u(w'x) + noise`, where the increasing link `u` is learned along with the index
#' coefficients `w`. The link absorbs the intercept and the scale, so there is no intercept and the
#' index is normalised. A two-valued response (0/1, logical, text or a factor) gives a binary
#' choice model for its second level.
#'
#' In full, the model is `g(mean) = u(index) + terms outside the link + fixed effects + offset`,
#' where `g` is the family's own link, and the index is a sum of straight terms and curves.
#'
#' @section The formula:
#' \describe{
#'   \item{`s(age)`}{A penalised curve in the index. Its only option is `shape`: `"increasing"`,
#'     `"decreasing"`, or `"verdict"` for the one that [monotonicity_directions()] finds.}
#'   \item{`outside(treat)`}{A term added after the link, in the family's own units. It may enclose
#'     any piece of a formula, such as `factor(site)`, `treat * post` or `s(day)`.}
#'   \item{`offset(log(n))`, `cbind(successes, failures)`}{As in [stats::glm()].}
#'   \item{`y ~ x | firm + year`}{Absorbed fixed effects; `firm^year` has one for each pair. Rows
#'     that are alone in a group, or in a group whose responses say nothing (all zero counts, or
#'     all one outcome), are dropped and listed in `na.action`. Such a group is predicted as `NA`,
#'     and a level that the data never had is an error.}
#'   \item{`y ~ x | educ ~ z`, `y ~ x | firm | educ ~ z`}{An endogenous regressor and its
#'     instruments, fitted by control function. New data need no instruments.}
#' }
#' `s()` and `outside()` are only read, and never called, so it does not matter what else has those
#' names. A dot stands for the columns that have no other part in the formula.
#'
#' `coef()` and `model.matrix()` have the straight terms of the index, then those outside the link.
#' In `update()` a dot stands for the same part of the old formula, and a part that is left out is
#' kept: `. ~ . | . + year` adds a fixed effect, `. ~ . | 0` removes them all, and `. ~ . - treat`
#' removes `outside(treat)`.
#'
#' @param formula,data,subset,na.action,contrasts As in [stats::lm()], with the additions below. A
#'   text column that looks like numbers or identifiers is refused, unless it is made a factor or
#'   is absorbed.
#' @param weights Sampling weights: values, which are looked up in `data` first, or a one-sided
#'   formula such as `~pw`. Their scale never matters, and a zero drops the row.
#' @param ... The estimator's options, with the names and defaults that they have in Python:
#'   \describe{
#'     \item{`method`}{`"auto"`, `"sls"` (semiparametric least squares, or likelihood for a
#'       two-valued response) or `"margin"` (Vacek's estimator).}
#'     \item{`link`}{`"spline"`, `"smoothing_spline"`, `"linear_spline"`, `"isotonic"`, or
#'       `"linear"` for the family's ordinary GLM.}
#'     \item{`monotone`}{`FALSE` lets the link fall as well as rise.}
#'     \item{`loss`}{`"squared"` or `"huber"`.}
#'     \item{`normalize`}{`"sd"` for an index of unit standard deviation, `"norm"` for
#'       coefficients of unit length, or the name of a coefficient to fix at 1 or -1.}
#'     \item{`cov_type`}{`"HC0"` to `"HC3"` (the default), `"cluster"`, `"HAC"` or `"bootstrap"`.
#'       With fixed effects the default is to cluster by the first, or `"HC1"` if it has fewer than
#'       20 levels.}
#'     \item{`cov_kwds`}{A list: `maxlags` for `"HAC"`; `reps`, `seed`, `n_jobs` and `progress`
#'       for `"bootstrap"`; `groups`, which is another way to give `cluster`. Without a `seed`,
#'       the bootstrap follows [set.seed()]. HAC takes the rows to be in time order.}
#'     \item{`C`, `power`, `epsilon`, `solver`}{The margin problem. `C` is one cost or several to
#'       choose among, and by default is chosen by cross-validation.}
#'     \item{`cv`, `refit`, `n_jobs`, `progress`}{The search for `C` and `smoothing`. `cv` is the
#'       number of folds, or a list of splits, each a list of training and of test row numbers.}
#'     \item{`smoothing`, `extrapolate`, `clip`}{The link's roughness penalty, its rule beyond the
#'       data, and whether predictions stay within the range of the response.}
#'     \item{`variance_weighting`}{Whether to weight the rows by the inverse of the noise's
#'       variance along the index. It is `FALSE` by default: weighting is more precise if the model
#'       is true, and changes what is estimated if it is not.}
#'     \item{`start`}{Coefficients from which the refinement starts too; it keeps whichever start
#'       ends best. Give a vector in the order of `coef()`, or a named one, in which those left
#'       out are zero. A curve starts as a line, whose slope is given under its name, `s(age)`.
#'       Terms outside the link need no start, and their values are not used.}
#'     \item{`maxiter`}{The most steps that the refinement may take.}
#'   }
#'   Any other name is an error.
#' @param freq_weights Counts, given like `weights`: the same as repeating each row that many times.
#' @param cluster One or two variables to cluster by, as a one-sided formula, a vector or a data
#'   frame. It makes `"cluster"` the default `cov_type`.
#' @param validation A logical vector marking rows on which to choose `C` and `smoothing`.
#' @param family `gaussian`, `binomial` (for fractions too), `poisson` or `Gamma`, as a name, a
#'   function or a family object; `quasibinomial` and `quasipoisson` are the same, since all are
#'   quasi-likelihoods with robust errors. Their links are the identity, the logit, the log and the
#'   log, and any other is an error. `"auto"` is binomial for two values or for `cbind()`, and
#'   otherwise Gaussian.
#' @param offset,exposure An offset, or for the Poisson and gamma families a positive exposure,
#'   whose log is the offset. As in [stats::glm()], the expression is evaluated in `data`, and again
#'   in new data.
#' @returns A list of class `simfit`, which is plain R data. Among its elements are
#'   `coefficients` (`NA` if aliased), `vcov`, `reasons` (why a standard error is `NA`),
#'   `fitted.values`, `residuals`, `index`, `method`, `converged`, and the `terms`, `call`, `model`,
#'   `xlevels` and `na.action` of an `lm`.
#' @seealso [summary.simfit()], [predict.simfit()], [marginal_effects()], [plot.simfit()],
#'   [tidy.simfit()], [simfit-interop], [install_engine()].
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + Wind + Temp, data = airquality)
#' fit
#' confint(fit)
#' update(fit, . ~ . + factor(Month), loss = "huber")
#'
#' simfit(Ozone ~ s(Wind) + Temp + outside(factor(Month)), airquality, family = Gamma)
#' simfit(Ozone ~ Wind + Temp | Month, airquality, family = poisson)
#' @export
simfit <- function(formula, data = NULL, subset = NULL, weights = NULL,
                   na.action = getOption("na.action"), ..., freq_weights = NULL, cluster = NULL,
                   validation = NULL, contrasts = NULL, family = "auto", offset = NULL,
                   exposure = NULL) {
  check_options("simfit", engine("options"), ...names(), ...length())
  given <- list(
    subset = substitute(subset), weights = substitute(weights),
    freq_weights = substitute(freq_weights), cluster = substitute(cluster),
    validation = substitute(validation), offset = substitute(offset),
    exposure = substitute(exposure)
  )
  family <- read_family(family, substitute(family))
  request <- prepare(formula, data, given, na.action, contrasts, list(...), FALSE, family)
  found <- engine("fit", rows = request$design, options = request$options, groups = request$groups)
  new_simfit(found, request$rows, match.call())
}

# All that simfit() and monotonicity_directions() send to the engine.
prepare <- function(formula, data, given, na.action, contrasts, options, variables,
                    family = "auto") {
  if (!is.null(options[["cov_kwds"]])) options$cov_kwds <- as.list(options$cov_kwds)
  if (!is.null(options[["cov_kwds"]][["groups"]])) {
    if (!is.null(given$cluster)) fail("give either cluster or cov_kwds$groups, not both")
    given$cluster <- call("quote", options$cov_kwds$groups)
    options$cov_kwds$groups <- NULL
  }
  rows <- read_rows(formula, data, given, na.action, contrasts, family)
  x <- design_matrix(rows, rows$model)
  rows$assign <- attr(x, "assign")[-1]
  rows$column_kinds <- kinds_of_columns(rows)
  rows$column_names <- name_columns(rows, x)
  options <- pack_option(read_options(options, rows, data), "...")
  options$validation <- doubles(rows$validation)
  list(
    rows = rows[setdiff(names(rows), c("groups", "validation", "chosen"))], options = options,
    design = design_message(rows, x, variables), groups = lapply(rows$groups, write_column)
  )
}

# A fit that was made in Python brings the `design` elements that read_rows() would have given it.
new_simfit <- function(found, rows, call) {
  names <- found$names
  by_row <- function(x) if (!is.null(x)) stats::setNames(x, row.names(rows$model))
  fit <- list(
    coefficients = stats::setNames(found$coefficients, names),
    vcov = if (!is.null(found$vcov)) square(found$vcov, names),
    reasons = stats::setNames(found$reasons, names),
    fitted.values = by_row(found[["fitted"]]), residuals = by_row(found[["residuals"]]),
    index = by_row(found[["index"]]), df.residual = found$df, call = call
  )
  own <- c("nobs", "method", "converged", "cov_type", "normalize", "link", "margin", "level")
  structure(c(fit, found[c(own, "state")], rows, found[["design"]]), class = "simfit")
}

square <- function(x, names) matrix(x, length(names), length(names), dimnames = list(names, names))

#' @export
print.simfit <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  cat(sprintf(
    "Single-index regression: %s, %s link, %.0f rows%s\n", x$method, x$link$kind, x$nobs,
    if (x$converged) "" else " (NOT converged)"
  ))
  print_call(x$call)
  outside <- names(x$coefficients) %in% columns_of(x, "outside")
  print_values("Index coefficients", x$coefficients[!outside], digits)
  print_values("Outside the link", x$coefficients[outside], digits)
  others <- list(
    "Family" = setdiff(x[["response_family"]], c("auto", "gaussian")),
    "Curves in the index" = columns_of(x, "curve"),
    "Curves outside the link" = columns_of(x, "outside curve"),
    "Offsets" = columns_of(x, "offset"), "Fixed effects" = columns_of(x, "absorbed")
  )
  others <- vapply(Filter(length, others), toString, "")
  if (length(others)) cat("\n", paste0(names(others), ": ", others, "\n"), sep = "")
  invisible(x)
}

print_values <- function(title, values, digits) {
  if (length(values)) {
    cat("\n", title, ":\n", sep = "")
    print(format(values, digits = digits), print.gap = 2, quote = FALSE)
  }
}

print_call <- function(call) {
  if (!is.null(call)) cat("\nCall:", deparse(call, nlines = 10), sep = "\n")
}

#' @importFrom stats vcov
#' @export
vcov.simfit <- function(object, complete = TRUE, ...) {
  check_dots("vcov", ...)
  warn_coefficients(object, seq_along(object$coefficients))
  keep <- complete | !is.na(object$coefficients)
  (object$vcov %||% square(NA_real_, names(keep)))[keep, keep, drop = FALSE]
}

#' @importFrom stats confint
#' @export
confint.simfit <- function(object, parm, level = 0.95, ...) {
  check_dots("confint", ...)
  table <- engine("coefficients", fit = held(object), alpha = alpha_of(level))
  limits <- limits_matrix(table, names(object$coefficients), level, if (!missing(parm)) parm)
  warn_coefficients(object, rownames(limits))
  limits
}

limits_matrix <- function(table, names, level, parm = NULL) {
  limits <- cbind(table$conf.low, table$conf.high)
  percents <- format(50 * c(1 - level, 1 + level), trim = TRUE, digits = 3)
  dimnames(limits) <- list(names, paste(percents, "%"))
  if (is.character(parm) && length(unknown <- setdiff(parm, names))) {
    fail("parm names '", unknown[1], "', which is not a coefficient")
  }
  if (is.null(parm)) limits else limits[parm, , drop = FALSE]
}

alpha_of <- function(level) {
  if (!is.numeric(level) || length(level) != 1 || !isTRUE(level > 0 && level < 1)) {
    fail("level must be a number between 0 and 1")
  }
  1 - level
}

#' @importFrom stats nobs
#' @export
nobs.simfit <- function(object, ...) object$nobs

#' @importFrom stats formula
#' @export
formula.simfit <- function(x, ...) {
  # sandwich looks up cluster = ~firm through this function, which evaluates the whole formula.
  evaluated <- identical(sys.function(sys.parent()), stats::expand.model.frame)
  if (evaluated && !is.null(roles_of(x$terms))) plain_formula(x$terms) else written_formula(x$terms)
}

#' @importFrom stats fitted
#' @export
fitted.simfit <- function(object, ...) {
  check_dots("fitted", ...)
  stats::predict(object)
}

#' @importFrom stats residuals
#' @export
residuals.simfit <- function(object, type = "response", ...) {
  check_dots("residuals", ...)
  # As for lm(), these are all one without weights or a variance that follows the mean.
  family <- object[["response_family"]] %||% "auto"
  gaussian <- family == "gaussian" || (family == "auto" && is.null(object$level))
  plain <- gaussian && is.null(object$weights %||% object$freq_weights)
  one_of(type, c("response", if (plain) c("working", "pearson", "deviance")))
  training_frame(object)
  stats::naresid(object$na.action, object$residuals)
}

#' @importFrom stats model.frame
#' @export
model.frame.simfit <- function(formula, ...) {
  check_dots("model.frame", ...)
  training_frame(formula)
}

#' @importFrom stats model.matrix
#' @export
model.matrix.simfit <- function(object, data = NULL, ...) {
  check_dots("model.matrix", ...)
  new <- if (!is.null(data)) new_rows(object, data)
  labels <- new$labels %||% row.names(training_frame(object))
  x <- if (isTRUE(object$python_formula)) {
    engine("matrix", fit = held(object), new = new$message)
  } else {
    (new$message$x %||% design_matrix(object, object$model))[, -1, drop = FALSE]
  }
  # Curves, offsets and fixed effects have no coefficient, and so no column.
  columns <- match(names(object$coefficients), column_names(object))
  x <- x[, columns, drop = FALSE]
  dimnames(x) <- list(labels, names(object$coefficients))
  structure(x, assign = if (!isTRUE(object$python_formula)) object$assign[columns])
}
