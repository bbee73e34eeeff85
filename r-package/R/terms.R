# Rewriting a formula's terms so that a row of new data gets the value that it had in the fit.
# The results go in the terms' "predvars", where R itself keeps the knots of ns().

# These take a column's values as labels, so they are given the column as it stands.
FACTOR_MAKERS <- c("factor", "as.factor", "ordered", "as.ordered", "as_factor", "to_factor")
LABEL_MAKERS <- c(FACTOR_MAKERS, "interaction", "as.character", "paste", "paste0")
# The arguments of these are not values.
UNEVALUATED <- c("function", "quote", "::", ":::", "{", "<-", "=", "$", "@")

function_name <- function(expression) {
  head <- expression[[1]]
  if (is.call(head) && deparse1(head[[1]]) %in% c("::", ":::")) head <- head[[3]]
  if (is.name(head)) as.character(head) else ""
}

# The namespace that the called function comes from, or "" for a user's own.
function_home <- function(expression, env) {
  head <- expression[[1]]
  found <- if (is.name(head)) get0(as.character(head), env, "function") else quietly(head, env)
  if (!is.function(found)) "" else environmentName(environment(found) %||% baseenv())
}

# The value, or NULL if there is none: part of a term need not make sense by itself.
attempt <- function(value) {
  tryCatch(suppressMessages(suppressWarnings(value)), error = function(error) NULL)
}

quietly <- function(expression, env) attempt(eval(expression, env))

own_call <- function(name, ...) as.call(list(call(":::", quote(simstat), as.name(name)), ...))

map_arguments <- function(expression, change, ...) {
  if (function_name(expression) %in% UNEVALUATED) {
    return(expression)
  }
  for (j in seq_along(expression)[-1]) {
    if (is.language(expression[[j]]) && !is_blank(expression, j)) {
      expression[[j]] <- change(expression[[j]], ...)
    }
  }
  expression
}

# Whether an argument is left empty, as the first index is in x[, 1].
is_blank <- function(call, j) is.name(call[[j]]) && !nzchar(as.character(call[[j]]))

# Gives functions doubles for integers, which would overflow, and NA for declared missing values.
widen <- function(expression, env, within = NULL) {
  if (is.call(expression) && !function_name(expression) %in% c("$", "[[")) {
    return(map_arguments(expression, widen, env, expression))
  }
  if (is.null(within) || function_name(within) %in% LABEL_MAKERS) {
    return(expression)
  }
  x <- quietly(expression, env)
  if (inherits(x, "haven_labelled") && !function_home(within, env) %in% BASE_PACKAGES) {
    # Another package's function, or a user's, may want the value labels.
    return(own_call("blank_missing", expression))
  }
  if (inherits(x, names(COLUMN_PACKAGES)) && !is_long(x)) {
    expression <- own_call("plain_column", expression)
  }
  integers <- is.integer(x) && is.numeric(x) && is_vector(x) && !inherits(x, c("ts", "zoo"))
  if (integers && length(x) > 1 && is.null(names(x))) call("as.double", expression) else expression
}

# New data is coded with the fit's own levels and contrasts. These calls are then redundant, and
# would fail on rows that lack a level.
without_recoding <- function(expression, env) {
  recodes <- is.call(expression) && function_name(expression) %in% c("relevel", "C", "reorder") &&
    function_home(expression, env) == "stats"
  if (!recodes) {
    return(expression)
  }
  without_recoding(match.call(eval(expression[[1]], env), expression)[[2]], env)
}

# Replaces whatever a term learns from the `n` rows together, such as mean(x), by what it learned.
# `value` is given for a whole term, whose levels are kept elsewhere.
freeze <- function(expression, env, n, value = NULL) {
  if (!is.call(expression) || function_name(expression) %in% setdiff(UNEVALUATED, c("$", "@"))) {
    return(expression)
  }
  nested <- is.null(value)
  if (nested && !function_name(expression) %in% c(ELEMENTWISE, "~")) {
    value <- quietly(expression, env)
    if (!is.null(value) && !is.language(value) && NROW(value) != n) {
      return(own_copy(value))
    }
  }
  if (function_name(expression) == "") expression[[1]] <- freeze(expression[[1]], env, n)
  label <- expression
  expression <- map_arguments(expression, freeze, env, n)
  if (!is.factor(value)) {
    return(if (is.matrix(value)) with_parameters(expression, value, env) else expression)
  }
  if (function_home(expression, env) == "base") expression <- with_cuts(expression, env)
  if (!nested) {
    return(expression)
  }
  own_call("with_levels", without_recoding(expression, env), prototype_of(value), deparse1(label))
}

# The centre of scale(), the knots of ns() and the like.
with_parameters <- function(expression, value, env) {
  if (function_name(expression) == "scale" && function_home(expression, env) == "base") {
    # makepredictcall() knows scale() only by that bare name, and with its arguments named.
    expression <- match.call(scale, expression)
    expression[[1]] <- quote(scale)
  }
  attempt(stats::makepredictcall(value, expression)) %||% expression
}

# Spells out the breaks of cut(x, 3), and the levels to which factor(x, labels = ) gives names.
with_cuts <- function(expression, env) {
  name <- function_name(expression)
  if (name == "cut") {
    matched <- match.call(cut.default, expression)
    x <- eval(matched$x, env)
    pieces <- eval(matched$breaks, env)
    if (is.numeric(x) && length(pieces) == 1) {
      # As ?cut says, the ends move out by a thousandth of the range.
      ends <- range(x, na.rm = TRUE)
      breaks <- seq.int(ends[1], ends[2], length.out = pieces + 1)
      matched$breaks <- replace(breaks, c(1, pieces + 1), ends + c(-1, 1) * diff(ends) / 1000)
      return(matched)
    }
  }
  if (name %in% c("factor", "ordered")) {
    matched <- match.call(factor, expression)
    if (!is.null(matched$labels) && is.null(matched$levels)) {
      seen <- prototype_of(factor(eval(matched$x, env)))
      matched$x <- own_call("with_levels", matched$x, seen, deparse1(matched$x))
      matched$levels <- levels(seen)
      return(matched)
    }
  }
  expression
}

# For the column `value` of a model frame, which `expression` gave in `env`: the expression for new
# rows, the per-row `inputs` that it reads, and whether each row's value needs that row alone.
learn_term <- function(expression, value, env) {
  if (!is.call(expression)) {
    return(list(expression = expression, inputs = as.character(expression), row_wise = TRUE))
  }
  n <- NROW(value)
  inputs_of <- function(expression) {
    Filter(function(name) NROW(get0(name, env)) == n, free_names(expression)$variables)
  }
  bare <- if (is.factor(value)) without_recoding(expression, env) else expression
  frozen <- freeze(bare, env, n, value)
  inputs <- inputs_of(frozen)
  # What R itself would have kept needs no second evaluation.
  usual <- if (is.matrix(value)) with_parameters(bare, value, env) else bare
  faithful <- identical(frozen, usual) || same_values(quietly(frozen, env), value)
  if (faithful && is_row_wise(frozen, mget(inputs, env, inherits = TRUE), env, value)) {
    return(list(expression = frozen, inputs = inputs, row_wise = TRUE))
  }
  list(expression = expression, inputs = inputs_of(expression), row_wise = FALSE)
}
