#' The link, the terms' curves and the response along a variable
#'
#' The numbers behind [plot.simfit()].
#'
#' `link_curve()` gives the link, which maps the index to the mean response; a GLM would call it the
#' inverse link. `term_curves()` gives each `s()` term, centred: in the index's units or, outside
#' the link, on the family's scale. `effect_curve()` gives the mean response averaged over the rows,
#' had they all each value of one variable.
#'
#' @inheritParams marginal_effects
#' @param index Values of the index; by default a grid across those of the training rows.
#' @param variable The name of one of the data's variables. It moves every term that it enters.
#' @param values Its values; by default its levels, or up to 50 values across its range.
#' @param simultaneous Whether the band holds a whole curve at once, rather than each point of it.
#' @returns A data frame with the `estimate`, `std.error`, `conf.low` and `conf.high`. The link's
#'   also has the `index` and the `slope`. The terms' has the `term`, whether it is `outside` the
#'   link, and `x`. The response's has the columns of `by` and then the variable. The last two give
#'   the `reason` for any `NA`.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ s(Wind) + Temp, data = airquality)
#' link_curve(fit, quantile(predict(fit, type = "index")))
#' head(term_curves(fit))
#' effect_curve(fit, "Temp", values = c(60, 75, 90))
#' @export
link_curve <- function(object, index = NULL, level = 0.95, simultaneous = FALSE) {
  if (!is.null(index) && !is.numeric(index)) fail("index must be numeric")
  found <- engine(
    "link", fit = held(object), index = doubles(c(index)), alpha = alpha_of(level),
    simultaneous = flag(simultaneous)
  )
  warn_withheld(found$why)
  list2DF(found$table)
}

#' @rdname link_curve
#' @export
term_curves <- function(object, level = 0.95, simultaneous = FALSE) {
  ask_term_curves(object, level, simultaneous)$table
}

ask_term_curves <- function(fit, level, simultaneous) {
  found <- engine(
    "term_curves", fit = held(fit), alpha = alpha_of(level), simultaneous = flag(simultaneous)
  )
  table <- list2DF(found$table)
  table$outside <- table$outside != 0
  warn_withheld(stats::setNames(table$reason, table$term)[!duplicated(table$term)])
  list(table = table, df = found$df)
}

#' @rdname link_curve
#' @export
effect_curve <- function(object, variable, by = NULL, values = NULL, level = 0.95,
                         simultaneous = FALSE) {
  fit <- held(object, rows = TRUE)
  found <- ask_effect_curve(object, fit, variable, read_by(by, object), values, level, simultaneous)
  list2DF(c(found$groups, stats::setNames(list(found$x), found$variable), found$table))
}

# `fit` is the `object` as the engine takes it, and `by` has been read.
ask_effect_curve <- function(object, fit, variable, by, values, level, simultaneous) {
  training_frame(object)
  if (length(name_list(variable)) != 1) fail("variable must be one name")
  if (!is.null(values)) {
    name <- if (length(object$sources[[variable]]) == 1) object$sources[[variable]] else variable
    values <- chosen_values(object, stats::setNames(list(values), name))$columns[[1]]
  }
  found <- engine(
    "effect_curve", fit = fit, variable = enc2utf8(variable), by = by_message(by), values = values,
    alpha = alpha_of(level), simultaneous = flag(simultaneous)
  )
  warn_withheld(unique(found$table$reason))
  found$x <- restore_type(read_column(found$x), object$prototypes[[found$variable]])
  found$groups <- group_columns(by, found$groups, names(found$table))
  found
}
