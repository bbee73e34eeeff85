# A fit's own copy of the constants and functions that its formula names. Later changes to the
# originals do not reach it, and it holds nothing else from where they were made.

# The names that code takes from outside itself, as `functions` and `variables`.
free_names <- function(code) {
  if (!is.function(code)) code <- as.function(list(code), baseenv())
  # findGlobals() would skip formulas, such as those in case_when().
  body(code) <- do.call(substitute, list(body(code), list("~" = quote(c))))
  names <- suppressWarnings(codetools::findGlobals(code, merge = FALSE))
  dots <- setdiff(intersect("...", all.names(body(code))), names(formals(code)))
  names$variables <- union(names$variables, c(doubtful_locals(code), dots))
  names
}

# The locals that may be read before they are set, and so come from outside, as in k <- k + 1.
doubtful_locals <- function(code) {
  locals <- setdiff(codetools::findFuncLocals(formals(code), body(code)), names(formals(code)))
  read <- character()
  for (step in if (is_call_to(body(code), "{")) as.list(body(code))[-1]) {
    sets <- is_call_to(step, c("<-", "=", "for")) && is.name(step[[2]])
    read <- c(read, all.names(if (sets) step[[3]] else step))
    if (sets) locals <- setdiff(locals, setdiff(as.character(step[[2]]), read))
  }
  locals
}

# The environment that `expressions` need, apart from the per-row `inputs`.
own_scope <- function(expressions, inputs, env) {
  scope <- new.env(parent = shared_parent(env))
  copies <- utils::hashtab("address")
  for (expression in Filter(is.call, expressions)) {
    names <- free_names(expression)
    names$variables <- setdiff(names$variables, inputs)
    copy_names(names, env, scope, copies)
  }
  scope
}

# R saves these environments by name, and without their contents.
is_shared <- function(env) {
  isNamespace(env) || startsWith(environmentName(env), "package:") ||
    any(vapply(list(globalenv(), baseenv(), emptyenv()), identical, NA, env))
}

shared_parent <- function(env) if (is_shared(env)) env else shared_parent(parent.env(env))

# Where the user bound `name`, or NULL if it is a package's or nobody's.
user_binding <- function(name, env, mode) {
  while (!identical(env, emptyenv()) && !exists(name, env, mode = mode, inherits = FALSE)) {
    env <- parent.env(env)
  }
  packaged <- is_shared(env) || startsWith(environmentName(env), "imports:")
  if (!packaged || identical(env, globalenv())) env
}

copy_names <- function(names, from, to, copies) {
  modes <- rep(c("function", "any"), lengths(names[c("functions", "variables")]))
  names <- c(names$functions, names$variables)
  for (j in seq_along(names)) {
    home <- user_binding(names[j], from, modes[j])
    if (!is.null(home) && !exists(names[j], to, inherits = FALSE)) {
      # Binding the name first ends the descent into a function that calls itself.
      to[[names[j]]] <- NULL
      to[[names[j]]] <- if (names[j] == "...") {
        as_dots(own_copy(eval(quote(list(...)), home), copies))
      } else {
        own_copy(get(names[j], home, mode = modes[j]), copies)
      }
    }
  }
}

as_dots <- function(values) {
  holder <- function(...) environment()
  frame <- do.call(holder, values, quote = TRUE, envir = baseenv())
  if (length(values)) frame[["..."]]
}

# `value` with no reference to an environment that is the user's. `copies` maps those to ours.
own_copy <- function(value, copies = utils::hashtab("address")) {
  copy_of <- function(env) {
    copies[[env]] %||% (copies[[env]] <- new.env(parent = shared_parent(env)))
  }
  if (typeof(value) == "closure" && !isNamespace(environment(value))) {
    from <- environment(value)
    # The source reference holds the whole file in which the function was written.
    value <- utils::removeSource(value)
    environment(value) <- copy_of(from)
    copy_names(free_names(value), from, environment(value), copies)
  } else if (is.environment(value) && !is_shared(value)) {
    from <- value
    value <- copy_of(from)
    class(value) <- oldClass(from)
    copy_names(list(functions = character(), variables = names(from)), from, value, copies)
  } else if (inherits(value, "formula")) {
    environment(value) <- shared_parent(environment(value))
  } else if (typeof(value) == "list") {
    value <- `attributes<-`(lapply(unclass(value), own_copy, copies), attributes(value))
  }
  value
}

# The length of the longest vector that `value` holds or can reach.
longest_vector <- function(value, visited = utils::hashtab("address")) {
  if (is.atomic(value)) {
    return(max(NROW(value), nlevels(value)))
  }
  if (typeof(value) == "closure") {
    parts <- list(body(value), environment(value))
  } else if (is.environment(value)) {
    if (is_shared(value) || !is.null(visited[[value]])) {
      return(0)
    }
    visited[[value]] <- TRUE
    parts <- as.list.environment(value, all.names = TRUE)
    if (!is.null(parts[["..."]])) parts[["..."]] <- eval(quote(list(...)), value)
  } else {
    parts <- if (is.call(value) || is.list(value)) Filter(Negate(is.name), as.list(unclass(value)))
  }
  max(vapply(parts, longest_vector, 0, visited), 0)
}
