#' Marginal effects and averaged predictions
#'
#' @description
#' `marginal_effects()` gives the effect of each of the data's variables on the mean response,
#' through every term that it enters. `average_predictions()` gives the mean response itself,
#' averaged over the rows. The standard errors allow for the index, the link and the sampling of the
#' rows, under the fit's weights and clusters.
#'
#' The result goes into modelsummary and texreg beside `lm` and `glm` fits, with no need of Python.
#' It has `coef()`, `vcov()`, `confint()`, `nobs()`, `tidy()` and `glance()`, and [wald_test()] and
#' [fieller_ratio()] take it. With `by`, `coef()` names an effect by its term and its group, as in
#' `educ | region=north`; modelsummary's `shape = term ~ region` gives each group a column.
#'
#' @inheritParams predict.simfit
#' @param at `"overall"` averages the rows' effects. `"mean"` and `"median"` hold the variables
#'   there. `"all"` gives each row's effects, without standard errors.
#' @param dummy Whether a two-valued number gets a discrete change, as a factor always does.
#' @param variables The variables whose effects are wanted; by default all.
#' @param by Groups, each of which gets its own estimates: names of columns of the data, which need
#'   not be in the model; a one-sided formula such as `~ sex + (age > 40)`; a value for each row; or
#'   a named list of such values. Rows whose group is missing are left out.
#' @param newdata Other rows to average over. They count equally and are taken as fixed, with one
#'   exception for effects: rows that by their names and values are the fit's own, as in
#'   `subset(data, treated)`, keep their weights and are a sample. A tibble's rows lose their names.
#' @param method `"dydx"`, or an elasticity: in `"eyex"`, `"eydx"` and `"dyex"` an "e" stands for
#'   the log of the mean y or of the variable x. A discrete change has no "ex".
#' @param atexog A named list of values at which to hold variables: one each, or one for each row.
#' @param count Whether a variable of whole numbers from zero up gets the change per unit from one
#'   less to one more, in place of a derivative.
#' @returns A data frame of class `simeffects`, with the columns of [tidy.simfit()], those of `by`,
#'   and the `reason` for any `NA`. Effects also say whether they are `discrete`, and from which
#'   `baseline`. A subset of it is a plain data frame. So is the result for `at = "all"`, which has
#'   a column for each effect.
#' @seealso [effect_curve()]
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ log(Wind) + Temp + factor(Month), data = airquality)
#' marginal_effects(fit)
#' effects <- marginal_effects(fit, variables = "Wind", by = list(hot = airquality$Temp > 80))
#' effects
#' wald_test(effects, c(1, -1))
#' average_predictions(fit, by = "Month")
#' @export
marginal_effects <- function(object, at = c("overall", "mean", "median", "all"), dummy = TRUE,
                             level = 0.95, variables = NULL, by = NULL, newdata = NULL,
                             method = c("dydx", "eyex", "eydx", "dyex"), atexog = NULL,
                             count = FALSE) {
  at <- one_of(at, c("overall", "mean", "median", "all"))
  method <- one_of(method, c("dydx", "eyex", "eydx", "dyex"))
  fit <- held(object, rows = TRUE)
  training_frame(object)
  for (name in names(object$sources)) {
    if (at %in% c("mean", "median") && length(shared <- shared_variables(object, name))) {
      fail(name, " has no value at the ", at, " of ", shared[1], ": make it a column of the data")
    }
  }
  newdata <- read_newdata(newdata)
  by <- read_by(by, object, newdata)
  found <- engine(
    "effects", fit = fit, at = at, dummy = flag(dummy), alpha = alpha_of(level),
    variables = name_list(variables), by = by_message(by), method = method, count = flag(count),
    new = if (!is.null(newdata)) rows_to_change(object, newdata),
    atexog = if (!is.null(atexog)) read_atexog(atexog, object, newdata)
  )
  if (at == "all") {
    return(row_effects(found, object, newdata))
  }
  if (method != "dydx") found$title <- paste0(found$title, " (", method, ")")
  new_effects(found, object, by, list(discrete = found$discrete != 0, baseline = found$baseline))
}

read_atexog <- function(atexog, fit, newdata) {
  if (!length(atexog) || !all(nzchar(names(atexog) %||% "")) || anyDuplicated(names(atexog))) {
    fail("atexog must be a list with a different variable's name for each value")
  }
  chosen_values(fit, lapply(as.list(atexog), function(values) {
    if (length(values) == 1) values else for_rows(values, "atexog", fit, newdata)
  }))
}

row_effects <- function(found, fit, newdata) {
  values <- found$values
  dimnames(values) <- list(row.names(newdata %||% fit$model), found$names)
  for (j in which(nzchar(found$reasons))) warn(paste0(found$names[j], " is NA: ", found$reasons[j]))
  as.data.frame(if (is.null(newdata)) stats::naresid(fit$na.action, values) else values)
}

#' @rdname marginal_effects
#' @export
average_predictions <- function(object, by = NULL, newdata = NULL, level = 0.95) {
  fit <- held(object, rows = TRUE)
  newdata <- read_newdata(newdata)
  by <- read_by(by, object, newdata)
  found <- engine(
    "averages", fit = fit, alpha = alpha_of(level), by = by_message(by),
    new = if (!is.null(newdata)) new_rows(object, newdata)$message
  )
  # Their limits stay within the response's range, which at another level takes the fit.
  found$joint$fit <- held(object)
  new_effects(found, object, by)
}

new_effects <- function(found, fit, by, others = list()) {
  joint <- found$joint
  # In coef(), and so in texreg's rows, a name such as `1st Flr` has its coefficient's backticks.
  joint$names <- as_coefficient(joint$names, names(fit$coefficients))
  limits <- list(conf.low = found$limits[, 1], conf.high = found$limits[, 2])
  columns <- c(joint$kept$table, limits, others, list(reason = joint$reasons))
  groups <- group_columns(by, found$groups, c("term", names(columns)))
  warn_withheld(stats::setNames(joint$reasons, joint$names)[!is.na(columns$estimate)])
  structure(list2DF(c(list(term = found$term), groups, columns)),
    joint = joint, by = names(by), described = replace(described(fit), "nobs", found$nobs),
    link_tests = attr(fit$state, "kept")[["link_tests"]], title = found$title, notes = found$notes,
    class = c("simeffects", "data.frame")
  )
}

is_unchanged <- function(x) {
  table <- attr(x, "joint")$kept$table
  identical(x[["estimate"]], table$estimate) && identical(x[["std.error"]], table$std.error)
}

# The covariance and limits are those of the estimates as they were made.
joint_of <- function(x) {
  if (!is_unchanged(x)) {
    fail("these estimates were changed, so they have lost their covariance; use as.data.frame()")
  }
  attr(x, "joint")
}

effects_message <- function(x) {
  joint <- joint_of(x)
  Filter(Negate(is.null), list(
    names = texts(joint$names), values = doubles(x$estimate), errors = doubles(x$std.error),
    df = doubles(joint$df), vcov = doubles(joint$vcov), reasons = texts(joint$reasons),
    cluster_df = joint$cluster_df
  ))
}

effect_limits <- function(x, level) {
  joint <- joint_of(x)
  found <- kept_table(joint$kept, alpha_of(level)) %||% engine(
    "limits", estimate = doubles(x$estimate), se = doubles(x$std.error), df = doubles(joint$df),
    alpha = alpha_of(level), fit = joint[["fit"]]
  )
  found[c("conf.low", "conf.high")]
}

#' @export
as.data.frame.simeffects <- function(x, ...) {
  attributes(x) <- c(attributes(x)[c("names", "row.names")], class = "data.frame")
  as.data.frame(x, ...)
}

#' @export
`[.simeffects` <- function(x, ...) {
  x <- as.data.frame(x)
  x[...]
}

#' @export
print.simeffects <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  if (!is_unchanged(x)) {
    print(as.data.frame(x), digits = digits, ...)
    return(invisible(x))
  }
  table <- x[setdiff(names(x), c("discrete", "baseline", "reason"))]
  if (!is.null(table[["p.value"]])) table$p.value <- format.pval(table$p.value, 2, 0.001)
  cat(attr(x, "title"), ":\n", sep = "")
  print(table, digits = digits, row.names = FALSE, ...)
  print_notes(attr(x, "notes"))
  invisible(x)
}

#' @importFrom stats coef
#' @export
coef.simeffects <- function(object, ...) {
  check_dots("coef", ...)
  stats::setNames(object$estimate, joint_of(object)$names)
}

#' @export
vcov.simeffects <- function(object, ...) {
  check_dots("vcov", ...)
  square(joint_of(object)$vcov, joint_of(object)$names)
}

#' @export
confint.simeffects <- function(object, parm, level = 0.95, ...) {
  check_dots("confint", ...)
  limits <- effect_limits(object, level)
  limits_matrix(limits, joint_of(object)$names, level, if (!missing(parm)) parm)
}

#' @export
nobs.simeffects <- function(object, ...) described(object)$nobs

#' @rdname tidy.simfit
#' @export
tidy.simeffects <- function(x, conf.int = FALSE, conf.level = 0.95, vcov = NULL,
                            exponentiate = FALSE, ...) {
  if (flag(exponentiate)) fail("exponentiate must be FALSE: these are on the response's scale")
  check_dots("tidy", ...)
  if (!is.null(vcov)) fail("vcov would leave out the link's error; set cluster in simfit() instead")
  table <- x[c("term", attr(x, "by"), names(joint_of(x)$kept$table))]
  if (flag(conf.int)) table[c("conf.low", "conf.high")] <- effect_limits(x, conf.level)
  table
}

#' @rdname tidy.simfit
#' @export
glance.simeffects <- function(x, ...) {
  check_dots("glance", ..., .decisive = NULL)
  glance_row(described(x), attr(x, "link_tests"))
}
