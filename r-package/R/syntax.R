# The parts of a formula, in fixest's notation: y ~ predictors | absorbed | endogenous ~ instruments

PARTS_EXAMPLE <- "y ~ x | firm + year | educ ~ z"
# These mean something in a formula, and nothing among fixed effects.
FORMULA_OPERATORS <- c("*", "/", "%in%", "|", "~", "+", "-")

is_call_to <- function(x, names) is.call(x) && function_name(x) %in% names

# The operands of a chain such as a | b | c.
operands <- function(expression, operators) {
  if (!is_call_to(expression, operators) || length(expression) != 3) {
    return(list(expression))
  }
  c(operands(expression[[2]], operators), operands(expression[[3]], operators))
}

joined <- function(expressions, operator = "+") {
  Reduce(function(left, right) call(operator, left, right), expressions)
}

position_of <- function(expression, expressions) {
  Position(function(other) identical(other, expression), expressions)
}

# The terms of a sum, less any that it subtracts. A 0 or a 1 stands for none.
summands <- function(expression) {
  if (is_call_to(expression, c("(", "+"))) {
    return(unique(do.call(c, lapply(as.list(expression)[-1], summands))))
  }
  if (is_call_to(expression, "-") && length(expression) == 3) {
    removed <- summands(expression[[3]])
    return(Filter(function(term) is.na(position_of(term, removed)), summands(expression[[2]])))
  }
  none <- is.null(expression) || identical(expression, 0) || identical(expression, 1)
  if (none) list() else list(expression)
}

# Each part is an expression, or NULL if the formula does not have it.
formula_parts <- function(formula) {
  instruments <- NULL
  if (length(formula) == 3 && is_call_to(formula[[2]], "~")) {
    instruments <- formula[[3]]
    formula <- formula[[2]]
  }
  response <- if (length(formula) == 3) formula[[2]]
  right <- operands(formula[[length(formula)]], "|")
  count <- length(right) - !is.null(instruments)
  if (!count %in% 1:2 || is_call_to(response, "~") || is_call_to(instruments, "|")) {
    fail(
      "a formula has its predictors, then any fixed effects, then any endogenous regressors with ",
      "their instruments, as in ", PARTS_EXAMPLE
    )
  }
  if (any(vapply(do.call(c, lapply(right, summands)), is_call_to, NA, "~"))) {
    fail("instruments come last and without brackets, as in ", PARTS_EXAMPLE)
  }
  list(
    response = response, predictors = right[[1]], absorbed = if (count == 2) right[[2]],
    endogenous = if (!is.null(instruments)) right[[count + 1]], instruments = instruments
  )
}

# The reverse of formula_parts(), as a call.
whole_formula <- function(parts) {
  later <- Filter(function(part) length(summands(part)), parts[c("absorbed", "endogenous")])
  formula <- call("~", parts[["response"]], joined(c(list(parts[["predictors"]]), later), "|"))
  if (is.null(later[["endogenous"]])) formula else call("~", formula, parts[["instruments"]])
}

formula_in <- function(call, env) structure(call, class = "formula", .Environment = env)

# For each fixed effect, the expressions whose values are crossed in it: two for firm^year.
absorbed_effects <- function(expression) {
  effects <- lapply(summands(expression), function(term) {
    crossed <- operands(term, c("^", ":"))
    for (part in crossed) {
      if (is_call_to(part, c("[", "[[")) && length(part) == 3 && is.language(part[[3]])) {
        fail("varying slopes, as in ", deparse1(part), ", cannot be absorbed: use outside()")
      }
      plain <- is.language(part) && !identical(part, quote(.)) &&
        !is_call_to(part, c(FORMULA_OPERATORS, "(", MARKERS, "offset"))
      if (!plain) {
        fail(
          deparse1(term), " is not a fixed effect: name a variable, or cross some as in ",
          "firm^year. A whole formula reads ", PARTS_EXAMPLE
        )
      }
    }
    unique(crossed)
  })
  names <- vapply(effects, function(parts) paste(lapply(parts, column_name), collapse = ":"), "")
  stats::setNames(effects, names)[!duplicated(lapply(effects, function(x) sort(as.character(x))))]
}

# The formula as its user wrote it, with any dot spelled out.
written_formula <- function(terms) {
  written <- attr(terms, "written")
  if (is.null(written)) stats::formula(terms) else formula_in(written, environment(terms))
}
