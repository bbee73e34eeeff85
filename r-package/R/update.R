# update() for formulas of several parts, which stats::update.formula() would run together.

#' @importFrom stats update
#' @export
update.simfit <- function(object, formula., ..., evaluate = TRUE) { # nolint: object_name_linter.
  if (!missing(formula.) && !is.null(object$call)) {
    object$call$formula <- update_formula(stats::formula(object), stats::as.formula(formula.))
  }
  default <- match.call()
  default[[1]] <- quote(stats::update.default)
  default$object <- object["call"]
  eval(default[names(default) != "formula."], parent.frame())
}

# As in fixest, a dot stands for the same part of `old`, and a part that `new` leaves out is kept.
update_formula <- function(old, new) {
  parts <- formula_parts(old)
  new <- formula_parts(new)
  for (term in subtracted(new$predictors)) parts <- without_term(parts, term)
  right <- subtractable(new$predictors)
  main <- updated(parts$predictors, right, parts$response, new$response)
  parts[c("response", "predictors")] <- list(main[[2]], main[[3]])
  if (!is.null(new$absorbed)) {
    dot <- list(. = call("(", parts$absorbed))
    parts["absorbed"] <- list(joined(summands(do.call(substitute, list(new$absorbed, dot)))))
  }
  for (name in c("endogenous", "instruments")) {
    if (!is.null(new[[name]])) parts[[name]] <- updated(parts[[name]] %||% 1, new[[name]])[[3]]
  }
  formula_in(whole_formula(parts), environment(old))
}

updated <- function(old, new, response = quote(y), new_response = NULL) {
  stats::update.formula(
    formula_in(call("~", response, old), baseenv()),
    formula_in(call("~", new_response %||% quote(.), new), baseenv())
  )
}

# The terms that a sum takes away.
subtracted <- function(expression) {
  if (!is_call_to(expression, c("+", "-")) || length(expression) != 3) {
    return(list())
  }
  c(subtracted(expression[[2]]), if (is_call_to(expression, "-")) summands(expression[[3]]))
}

is_crossing <- function(term) is_call_to(term, "^") && !is.numeric(term[[3]])

# R's own formulas cannot subtract firm^year, and would add an offset that they subtract.
subtractable <- function(expression) {
  if (!is_call_to(expression, c("+", "-")) || length(expression) != 3) {
    return(expression)
  }
  expression[[2]] <- subtractable(expression[[2]])
  term <- if (is_call_to(expression, "-")) expression[[3]]
  if (is_crossing(term) || is_call_to(term, "offset")) expression[[2]] else expression
}

# Removes a term by the label that the fit gives it, so that `- treat` removes outside(treat), and
# `- s(age)` a curve of any shape. Only the first part that has the term loses it.
without_term <- function(parts, term) {
  for (name in c("predictors", "endogenous")) {
    if (is.null(parts[[name]]) || is_crossing(term)) next
    whole <- updated(parts[[name]], quote(.))[[3]]
    if (!identical(rest <- without_label(whole, term), whole)) {
      return(replace(parts, name, list(rest)))
    }
  }
  replace(parts, "absorbed", list(joined(summands(call("-", parts$absorbed, term)))))
}

without_label <- function(expression, term) {
  before <- summands(updated(expression, call("-", quote(.), term))[[3]])
  after <- lapply(before, function(summand) {
    if (is_call_to(summand, "outside")) {
      rest <- without_label(summand[[2]], term)
      return(if (!identical(rest, 1)) call("outside", rest))
    }
    if (!identical(without_shape(summand), term)) summand
  })
  untouched <- identical(after, summands(updated(expression, quote(.))[[3]]))
  if (untouched) expression else joined(Filter(Negate(is.null), after)) %||% 1
}
