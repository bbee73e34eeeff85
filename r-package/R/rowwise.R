# Whether a term gives each row a value that depends on that row alone.

BASE_PACKAGES <- c("base", "stats", "splines")
# These work element by element in all their arguments.
ELEMENTWISE <- c(
  "(", "I", "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "==", "!=", "!", "&", "|",
  "xor", "abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos",
  "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "floor", "ceiling", "round",
  "pmin", "pmax", "ifelse", "is.na", "as.double", "as.numeric", "as.integer", "as.logical",
  "plogis", "qlogis", "pnorm", "qnorm"
)
# The most evaluations that one term is given. Beyond so many distinct rows, neighbours share one.
MAX_TRIALS <- 1000
# Matrix products and fused arithmetic round differently for different numbers of rows.
ROUNDING <- 1e-10

# `inputs` holds the per-row variables that `expression` reads, and `value` is what they give.
is_row_wise <- function(expression, inputs, env,
                        value = quietly(expression, list2env(inputs, parent = env))) {
  length(inputs) > 0 && (
    plainly_row_wise(expression, names(inputs), env) || same_apart(expression, inputs, env, value)
  )
}

# Whether the expression is made only of functions that are known to work row by row.
# `by_label` says that only the labels of a factor will be read, and not their order.
plainly_row_wise <- function(expression, rows, env, by_label = TRUE) {
  if (!is.call(expression)) {
    return(any(all.vars(expression) %in% rows) || length(quietly(expression, env)) == 1)
  }
  if (!function_home(expression, env) %in% c(BASE_PACKAGES, "simstat")) {
    return(FALSE)
  }
  name <- function_name(expression)
  arguments <- as.list(expression)[-1]
  if (name %in% ELEMENTWISE) {
    return(all(vapply(arguments, plainly_row_wise, NA, rows, env, FALSE)))
  }
  if (!length(arguments)) {
    return(FALSE)
  }
  settings <- if (name == "$") list() else arguments[-1]
  !any(unlist(lapply(settings, all.vars)) %in% rows) && is_settled(expression, env, by_label) &&
    plainly_row_wise(arguments[[1]], rows, env, name == "with_levels")
}

# Whether a call's other arguments leave it nothing to learn from its first.
is_settled <- function(expression, env, by_label) {
  given <- function(...) all(c(...) %in% names(expression))
  switch(function_name(expression),
    "$" = , "%in%" = , with_levels = , plain_column = , blank_missing = TRUE,
    "[" = length(expression) == 4 && is_blank(expression, 3),
    factor = , as.factor = , ordered = , as.ordered = by_label && length(expression) == 2,
    cut = length(quietly(match.call(cut.default, expression)$breaks, env)) > 1,
    poly = given("coefs") || isTRUE(expression$raw),
    ns = , bs = given("knots", "Boundary.knots"),
    scale = given("center", "scale") && !isTRUE(expression$center) && !isTRUE(expression$scale),
    FALSE
  )
}

# Evaluates each distinct row by itself, and checks it against every row that is like it.
same_apart <- function(expression, inputs, env, value) {
  kinds <- distinct_rows(inputs)
  first <- match(seq_len(max(kinds)), kinds)
  if (is.null(value) || !same_values(rows_of(value, first[kinds]), value)) {
    return(FALSE)
  }
  trials <- split(first, ceiling(seq_along(first) * min(1, MAX_TRIALS / length(first))))
  if (length(first) > MAX_TRIALS) {
    # A cap or a rank among neighbours shows most in the extreme rows.
    ends <- lapply(c(inputs, list(value)), function(x) if (is.atomic(x)) extreme_rows(x))
    trials <- c(unique(unlist(ends)), trials)
  }
  for (rows in trials) {
    found <- attempt(evaluate_rows(expression, lapply(inputs, rows_of, rows), env))
    if (!same_values(found, rows_of(value, rows))) {
      return(FALSE)
    }
  }
  TRUE
}

extreme_rows <- function(x) {
  x <- as.double(xtfrm(if (is.matrix(x)) x[, 1] else x))
  c(which.min(x), which.max(x))
}

# Numbers the distinct rows of the inputs, in the order of their values.
distinct_rows <- function(inputs) {
  if (!all(vapply(inputs, is_vector, NA))) {
    return(seq_len(NROW(inputs[[1]])))
  }
  ranks <- function(x) match(x, sort(unique(x), method = "radix", na.last = TRUE))
  keys <- lapply(inputs, function(x) {
    ranks(if (inherits(x, "integer64")) as.character(x) else as.vector(unclass(x)))
  })
  Reduce(function(first, second) ranks((first - 1) * max(second) + second), keys)
}

is_vector <- function(x) is.atomic(x) && is.null(dim(x))

rows_of <- function(x, rows) if (length(dim(x)) == 2) x[rows, , drop = FALSE] else x[rows]

# A lone row is doubled, since poly(a, b) takes a single b for the degree, and x[, 1:2] drops.
evaluate_rows <- function(expression, inputs, env) {
  if (!length(inputs) || NROW(inputs[[1]]) != 1 || !is.call(expression)) {
    return(eval(expression, inputs, env))
  }
  value <- eval(expression, lapply(inputs, rows_of, c(1, 1)), env)
  if (NROW(value) == 2) rows_of(value, 1)
}

same_values <- function(x, y) {
  if (identical(x, y)) {
    return(TRUE)
  }
  if (!is.atomic(x) || NROW(x) != NROW(y) || length(x) != length(y)) {
    return(FALSE)
  }
  if (is_text(x) || is_text(y)) {
    return(identical(as.character(x), as.character(y)))
  }
  x <- as.double(plain_column(x))
  y <- as.double(plain_column(y))
  margin <- ROUNDING * max(abs(y[is.finite(y)]), 0)
  all(is.na(x) == is.na(y)) && all(x == y | abs(x - y) <= margin, na.rm = TRUE)
}
