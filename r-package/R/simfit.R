#' Fit a single-index model
#'
#' Fits `y = u(w'x) + noise`, where the increasing link `u` is learned along with the index
#' coefficients `w`. The link absorbs the intercept and the scale, so there is no intercept and the
#' index is normalised. A two-valued response (0/1, logical, text or a factor) gives a binary
#' choice model for its second level.
#'
#' @param formula,data,subset,na.action,contrasts As in [stats::lm()]. Offsets are refused, and so
#'   is a text column that looks like numbers or identifiers, unless it is made a factor.
#' @param weights Sampling weights, looked up in `data` first. Their scale never matters, and a
#'   zero drops the row.
#' @param ... The estimator's options, with the names and defaults that they have in Python:
#'   \describe{
#'     \item{`method`}{`"auto"`, `"sls"` (semiparametric least squares, or likelihood for a
#'       two-valued response) or `"margin"` (Vacek's estimator).}
#'     \item{`link`}{`"spline"`, `"smoothing_spline"`, `"linear_spline"` or `"isotonic"`.}
#'     \item{`loss`}{`"squared"` or `"huber"`.}
#'     \item{`normalize`}{`"sd"` for an index of unit standard deviation, `"norm"` for
#'       coefficients of unit length, or the name of a coefficient to fix at 1 or -1.}
#'     \item{`cov_type`}{`"HC0"` to `"HC3"` (the default), `"cluster"`, `"HAC"` or `"bootstrap"`.}
#'     \item{`cov_kwds`}{A list: `maxlags` for `"HAC"`; `reps`, `seed`, `n_jobs` and `progress`
#'       for `"bootstrap"`; `groups`, which is another way to give `cluster`.}
#'     \item{`C`, `power`, `epsilon`, `solver`}{The margin problem. `C` is one cost or several to
#'       choose among, and by default is chosen by cross-validation.}
#'     \item{`cv`, `refit`, `n_jobs`, `progress`}{The search for `C` and `smoothing`.}
#'     \item{`smoothing`, `extrapolate`, `clip`}{The link's roughness penalty, its rule beyond the
#'       data, and whether predictions stay within the range of the response.}
#'     \item{`variance_weighting`, `maxiter`}{The refinement.}
#'   }
#' @param freq_weights Counts: the same as repeating each row that many times.
#' @param cluster One or two variables to cluster by, as a one-sided formula, a vector or a data
#'   frame. It makes `"cluster"` the default `cov_type`.
#' @param validation A logical vector marking rows on which to choose `C` and `smoothing`.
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
#' @export
simfit <- function(formula, data = NULL, subset = NULL, weights = NULL,
                   na.action = getOption("na.action"), ..., freq_weights = NULL, cluster = NULL,
                   validation = NULL, contrasts = NULL) {
  given <- list(
    subset = substitute(subset), weights = substitute(weights),
    freq_weights = substitute(freq_weights), cluster = substitute(cluster),
    validation = substitute(validation)
  )
  request <- prepare(formula, data, given, na.action, contrasts, list(...), variables = FALSE)
  found <- engine("fit", rows = request$design, options = request$options, groups = request$groups)
  new_simfit(found, request$rows, match.call())
}

# All that simfit() and monotonicity_directions() send to the engine.
prepare <- function(formula, data, given, na.action, contrasts, options, variables) {
  if (length(options) && (is.null(names(options)) || !all(nzchar(names(options))))) {
    fail("the options in ... must be named")
  }
  if (is.list(options[["cov_kwds"]]) && !is.null(options$cov_kwds[["groups"]])) {
    if (!is.null(given$cluster)) fail("give either cluster or cov_kwds$groups, not both")
    given$cluster <- call("quote", options$cov_kwds$groups)
    options$cov_kwds$groups <- NULL
  }
  rows <- read_rows(formula, data, given, na.action, contrasts)
  x <- design_matrix(rows, rows$model)
  rows$assign <- attr(x, "assign")[-1]
  if (length(rows$groups)) options$cov_type <- options[["cov_type"]] %||% "cluster"
  if (is.character(rule <- options[["normalize"]]) && length(rule) == 1) {
    quoted <- paste0("`", rule, "`")
    if (quoted %in% colnames(x)) options$normalize <- quoted
  }
  options <- pack_option(options, "...")
  options$validation <- doubles(rows$validation)
  list(
    rows = rows[setdiff(names(rows), c("groups", "validation"))], options = options,
    design = design_message(rows, x, variables), groups = lapply(rows$groups, write_column)
  )
}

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
  structure(c(fit, found[c(own, "state")], rows), class = "simfit")
}

square <- function(x, names) matrix(x, length(names), length(names), dimnames = list(names, names))

#' Forget the training rows
#'
#' Makes a fit small, and fit to share. Its summary, and predictions with intervals, still work.
#'
#' @param object A fit from [simfit()].
#' @returns The fit without its rows. The formula keeps the constants and functions that it names
#'   and nothing else from where it was written, though a function keeps its own environment.
#' @examplesIf has_engine()
#' fit <- remove_data(simfit(Ozone ~ Wind + Temp, data = airquality))
#' predict(fit, data.frame(Wind = 10, Temp = 80), interval = "prediction")
#' @export
remove_data <- function(object) {
  object$state <- engine("remove_data", fit = held(object, rows = TRUE))
  by_row <- c("fitted.values", "residuals", "index", "weights", "freq_weights", "na.action")
  object[c(by_row, "model", "variables")] <- list(NULL)
  environment(object$terms) <- formula_environment(object)
  if (!is.null(object$call)) {
    # do.call() leaves whole data frames in the call.
    bulky <- vapply(object$call, function(x) !is.language(x) && (is.list(x) || length(x) > 1), NA)
    object$call[bulky] <- list(quote(removed))
    object$call$formula <- as.call(as.list(stats::formula(object)))
  }
  object
}

formula_environment <- function(object) {
  from <- environment(object$terms)
  top <- topenv(from)
  names <- all.names(attr(restrict_terms(object$terms), "predvars"))
  names <- setdiff(names, c(unlist(object$sources), names(object$sources)))
  local <- Filter(function(name) !identical(get0(name, from), get0(name, top)), names)
  list2env(Filter(Negate(is.data.frame), mget(local, from, inherits = TRUE)), parent = top)
}

#' @export
print.simfit <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  cat(sprintf(
    "Single-index regression: %s, %s link, %.0f rows%s\n", x$method, x$link$kind, x$nobs,
    if (x$converged) "" else " (NOT converged)"
  ))
  print_call(x$call)
  cat("\nIndex coefficients:\n")
  print(format(x$coefficients, digits = digits), print.gap = 2, quote = FALSE)
  invisible(x)
}

print_call <- function(call) {
  if (!is.null(call)) cat("\nCall:", deparse(call, nlines = 10), sep = "\n")
}

#' @importFrom stats vcov
#' @export
vcov.simfit <- function(object, complete = TRUE, ...) {
  keep <- complete | !is.na(object$coefficients)
  (object$vcov %||% square(NA_real_, names(keep)))[keep, keep, drop = FALSE]
}

#' @importFrom stats confint
#' @export
confint.simfit <- function(object, parm, level = 0.95, ...) {
  table <- engine("coefficients", fit = held(object), alpha = alpha_of(level))
  limits <- cbind(table$conf.low, table$conf.high)
  percents <- format(50 * c(1 - level, 1 + level), trim = TRUE, digits = 3)
  dimnames(limits) <- list(names(object$coefficients), paste(percents, "%"))
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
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
formula.simfit <- function(x, ...) stats::formula(x$terms)

#' @importFrom stats fitted
#' @export
fitted.simfit <- function(object, ...) stats::predict(object)

#' @importFrom stats residuals
#' @export
residuals.simfit <- function(object, ...) {
  training_frame(object)
  stats::naresid(object$na.action, object$residuals)
}

#' @importFrom stats model.frame
#' @export
model.frame.simfit <- function(formula, ...) training_frame(formula)

#' @importFrom stats model.matrix
#' @export
model.matrix.simfit <- function(object, ...) {
  frame <- training_frame(object)
  x <- if (isTRUE(object$python_formula)) {
    engine("matrix", fit = held(object))
  } else {
    design_matrix(object, frame)[, -1, drop = FALSE]
  }
  dimnames(x) <- list(row.names(frame), names(object$coefficients))
  structure(x, assign = object$assign)
}
