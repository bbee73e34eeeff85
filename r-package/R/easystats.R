# The methods for insight, parameters and performance, through which modelsummary also reads a
# model. They lay out what tidy() and glance() give, for a fit or for its effects.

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

# insight finds the variables in these formulas. As for fixest, it calls fixed effects clusters.
#' @exportS3Method insight::find_formula
find_formula.simfit <- function(x, ...) {
  terms <- x$terms
  env <- environment(terms)
  parts <- list(conditional = stats::formula(x))
  if (!is.null(roles_of(terms))) {
    summed <- summands(terms[[3]])
    absorbed <- vapply(summed, column_name, "") %in% only_absorbed(terms)
    parts$conditional <- formula_in(call("~", terms[[2]], joined(summed[!absorbed])), env)
    if (any(absorbed)) parts$cluster <- formula_in(call("~", joined(summed[absorbed])), env)
  }
  structure(parts, class = c("insight_formula", "list"))
}

#' @exportS3Method insight::n_obs
n_obs.simfit <- function(x, ...) stats::nobs(x)

#' @exportS3Method insight::find_statistic
find_statistic.simfit <- function(x, ...) {
  if (is.finite(x$df.residual)) "t-statistic" else "z-statistic"
}

#' @exportS3Method insight::get_statistic
get_statistic.simfit <- function(x, ...) {
  structure(
    parameter_table(x)[c("Parameter", "Statistic")], statistic = find_statistic.simfit(x)
  )
}

#' @exportS3Method insight::get_df
get_df.simfit <- function(x, type = "wald", ...) {
  switch(one_of(type, c("wald", "any", "normal", "residual", "analytical", "model")),
    wald = , any = x$df.residual, normal = Inf, model = attr(stats::logLik(x), "df"),
    stats::df.residual(x)
  )
}

# The default method would work the errors out from the model matrix, as for a linear model.
#' @exportS3Method insight::get_predicted
get_predicted.simfit <- function(x, data = NULL, predict = "expectation", ci = NULL, ...) {
  check_dots("get_predicted", ..., .decisive = COVARIANCE_ARGUMENTS)
  predict <- one_of(predict, c("expectation", "response", "prediction", "link"))
  data <- data %||% list(...)[["newdata"]]
  found <- stats::predict(
    x, data, type = if (predict == "link") "link" else "response", se.fit = !is.null(ci),
    interval = if (is.null(ci)) "none" else if (predict == "prediction") predict else "confidence",
    level = ci %||% 0.95
  )
  errors <- if (!is.null(ci)) {
    data.frame(SE = found$se.fit, CI_low = found$fit[, "lwr"], CI_high = found$fit[, "upr"])
  }
  structure(
    unname(if (is.null(ci)) found else found$fit[, "fit"]),
    ci_data = errors, data = data, ci = ci, predict = predict, class = c("get_predicted", "numeric")
  )
}

# tidy() under the names that these packages use. `vcov` is in any form that insight takes.
parameter_table <- function(x, ci = NULL, vcov = NULL, vcov_args = NULL) {
  if (!is.null(vcov) && !is.matrix(vcov) && inherits(x, "simfit")) {
    vcov <- insight::get_varcov(x, vcov = vcov, vcov_args = vcov_args)
  }
  table <- tidy(x, conf.int = !is.null(ci), conf.level = ci %||% 0.95, vcov = vcov)
  names <- c(
    term = "Parameter", estimate = "Coefficient", std.error = "SE", conf.low = "CI_low",
    conf.high = "CI_high", statistic = "Statistic", p.value = "p"
  )
  names <- names[names(names) %in% names(table)]
  found <- stats::setNames(table[names(names)], names)
  found$Parameter <- gsub("`", "", found$Parameter, fixed = TRUE)
  if (is.null(ci)) found else cbind(found[1:3], CI = rep(ci, nrow(found)), found[-(1:3)])
}

#' @exportS3Method parameters::standard_error
standard_error.simfit <- function(model, vcov = NULL, vcov_args = NULL, ...) {
  parameter_table(model, NULL, vcov, vcov_args)[c("Parameter", "SE")]
}

#' @exportS3Method parameters::p_value
p_value.simfit <- function(model, vcov = NULL, vcov_args = NULL, ...) {
  parameter_table(model, NULL, vcov, vcov_args)[c("Parameter", "p")]
}

#' @exportS3Method parameters::ci
ci.simfit <- function(x, ci = 0.95, vcov = NULL, vcov_args = NULL, ...) {
  parameter_table(x, ci, vcov, vcov_args)[c("Parameter", "CI", "CI_low", "CI_high")]
}

#' @exportS3Method parameters::model_parameters
model_parameters.simfit <- function(model, ci = 0.95, vcov = NULL, vcov_args = NULL, keep = NULL,
                                    drop = NULL, p_adjust = NULL, exponentiate = FALSE, digits = 2,
                                    ...) {
  refused <- c("bootstrap", "standardize", "cluster")
  check_tidy(exponentiate, vcov, caller = parent.frame())
  for (name in intersect(refused, ...names())) {
    if (!isFALSE(list(...)[[name]] %||% FALSE) && (name != "cluster" || is.null(vcov))) {
      refuse_argument("model_parameters", name, " for this model")
    }
  }
  table <- parameter_table(model, ci, vcov, vcov_args)
  table <- if (inherits(model, "simfit")) with_curves(table, model) else with_groups(table, model)
  matches <- function(patterns) grepl(paste(patterns, collapse = "|"), table$Parameter, perl = TRUE)
  table <- table[!is.na(table$Coefficient) & matches(keep) & (is.null(drop) | !matches(drop)), ]
  if (!is.null(p_adjust)) table$p <- stats::p.adjust(table$p, p_adjust)
  names(table)[names(table) == "Statistic"] <- if (uses_t(model)) "t" else "z"
  labels <- stats::setNames(nm = table$Parameter)
  structure(table,
    row.names = seq_len(nrow(table)), class = c("parameters_model", "data.frame"), ci = ci,
    digits = digits, p_digits = 3, p_adjust = p_adjust, pretty_names = labels,
    pretty_labels = labels, model_class = class(model)[1], exponentiate = FALSE, no_caption = TRUE,
    verbose = FALSE
  )
}

#' @exportS3Method parameters::model_parameters
model_parameters.simeffects <- model_parameters.simfit

uses_t <- function(x) {
  if (inherits(x, "simeffects")) !is.null(attr(x, "joint")$cluster_df) else is.finite(x$df.residual)
}

# modelsummary needs a label for each row, unless its `shape` lays the rows out by their groups.
with_groups <- function(table, effects) {
  groups <- attr(effects, "by")
  if (!length(groups) || !all(groups %in% dynGet("shape", NULL)[["group_name"]])) {
    if (length(groups)) table$Parameter <- names(stats::coef(effects))
    return(table)
  }
  cbind(table, effects[groups])
}

# The names of performance's metrics, and of the columns of glance() that hold them.
METRICS <- c(
  AIC = "AIC", BIC = "BIC", R2 = "r.squared", R2_adjusted = "adj.r.squared",
  R2_McFadden = "pseudo.r.squared", RMSE = "rmse"
)

#' @exportS3Method performance::model_performance
model_performance.simfit <- function(model, metrics = "all", ...) {
  found <- described(model)
  values <- stats::setNames(found[METRICS], names(METRICS))
  # The R-squared is the family's usual one. As for a glm, a pseudo one is not "common".
  usual <- switch(found$family,
    gaussian = c("R2", "R2_adjusted"), gamma = "R2", if (!"common" %in% metrics) "R2_McFadden"
  )
  values <- values[!startsWith(names(values), "R2") | names(values) %in% usual]
  if (!any(metrics %in% c("all", "common"))) {
    kinds <- sub("_McFadden|usted", "", names(values))
    if (length(unknown <- setdiff(toupper(metrics), c(toupper(kinds), "R2_ADJ")))) {
      fail("metrics has '", unknown[1], "'; this fit has ", toString(kinds))
    }
    values <- values[toupper(kinds) %in% toupper(metrics)]
  }
  row <- list2DF(Filter(Negate(is.na), values), nrow = 1)
  structure(row, class = c("performance_model", "data.frame"))
}

#' @exportS3Method performance::model_performance
model_performance.simeffects <- model_performance.simfit

#' @exportS3Method performance::r2
r2.simfit <- function(model, ...) {
  check_dots("r2", ..., .decisive = "ci")
  found <- unclass(model_performance.simfit(model, c("R2", "R2_adj")))
  labels <- c(R2 = "R2", R2_adjusted = "adjusted R2", R2_McFadden = "McFadden's R2")
  structure(
    Map(stats::setNames, found, labels[names(found)]),
    model_type = "Single-Index", class = "r2_generic"
  )
}

# modelsummary adds these to performance's metrics. It is also the only method that it tells of the
# covariance's label: for those below it prints the fit's own errors, taking them to be classical.
#' @exportS3Method modelsummary::glance_custom_internal
glance_custom_internal.simfit <- function(x, vcov_type = NULL, ...) {
  found <- described(x)
  if (isTRUE(vcov_type %in% c("IID", "Classical", "Constant"))) {
    fail(
      "vcov = \"", tolower(vcov_type), "\" is not available: this fit's standard errors are ",
      found$vcov.type, ". Leave vcov out to report them"
    )
  }
  counted <- found$family %in% c("binomial", "poisson")
  added <- c("nobs", "logLik", if (counted) "pseudo.r.squared", if (is.null(vcov_type)) "vcov.type")
  list2DF(found[added])
}

#' @exportS3Method modelsummary::glance_custom_internal
glance_custom_internal.simeffects <- glance_custom_internal.simfit
