# The data's own variables: which terms read them, and what the fit remembers of their types.

# `learned` has the result of learn_term() for each column of `frame` that a term uses. The result
# gives, for each of those columns, the data's variables that it is made from. One that cannot be
# traced to plain vectors, such as d$x, a matrix or rank(x), has NULL, and counts as a variable
# itself. The attributes give those columns' `parts`, every column's per-row `inputs`, and the
# columns that `read_other_rows`.
variable_sources <- function(learned, frame, env) {
  # The engine holds variables as doubles, which long ids would not survive.
  traceable <- function(name) is_vector(x <- get0(name, env)) && !is_long(x)
  sources <- lapply(learned, function(term) {
    if (term$row_wise && all(vapply(term$inputs, traceable, NA))) term$inputs
  })
  untraced <- stats::setNames(nm = names(Filter(is.null, sources)))
  structure(sources,
    parts = lapply(untraced, function(name) names(split_columns(frame[0, name, drop = FALSE]))),
    inputs = lapply(learned, `[[`, "inputs"),
    read_other_rows = names(Filter(function(term) !term$row_wise, learned))
  )
}

own_variables <- function(recipe, name) {
  recipe$sources[[name]] %||% attr(recipe$sources, "parts")[[name]]
}

# The variables of other terms that an untraced column reads too, as in x + rank(x). A change in
# one of them cannot be followed through that column.
shared_variables <- function(recipe, name) {
  if (is.null(recipe$sources[[name]])) {
    intersect(attr(recipe$sources, "inputs")[[name]], unlist(recipe$sources))
  }
}

raw_variables <- function(sources, frame, env) {
  untraced <- names(Filter(is.null, sources))
  c(
    mget(as.character(unique(unlist(sources))), env, inherits = TRUE),
    do.call(c, lapply(untraced, function(name) split_columns(frame[name])))
  )
}

# The types of the vectors from which new data must make the untraced columns.
input_prototypes <- function(sources, env) {
  made <- setdiff(names(sources), attr(sources, "read_other_rows"))
  names <- as.character(setdiff(unlist(attr(sources, "inputs")[made]), unlist(sources)))
  lapply(Filter(is_vector, mget(names, env, inherits = TRUE)), prototype_of)
}

split_columns <- function(column) {
  x <- column[[1]]
  name <- names(column)
  if (NCOL(x) == 1) {
    return(stats::setNames(list(if (is.matrix(x)) as.vector(x) else x), name))
  }
  columns <- lapply(seq_len(ncol(x)), function(j) as.vector(x[, j]))
  stats::setNames(columns, make.unique(paste0(name, colnames(x) %||% seq_len(ncol(x)))))
}

# The expression for each column of the model frame that a term uses, by the column's name.
term_expressions <- function(terms) {
  stats::setNames(as.list(attr(terms, "predvars"))[-1], names(attr(terms, "dataClasses")))
}

# The columns of the model frame that read `variable`.
readers <- function(recipe, variable) {
  reads <- function(name) variable %in% c(name, recipe$sources[[name]], own_inputs(recipe, name))
  Filter(reads, names(recipe$sources))
}

own_inputs <- function(recipe, name) {
  (attr(recipe$sources, "inputs") %||% recipe$sources)[[name]]
}

# The columns of the model frame whose values are levels.
level_columns <- function(recipe) c(names(recipe$xlevels), absorbed_columns(recipe$terms))

# Version 1 fits evaluate their terms where the formula was written.
scope_of <- function(recipe) recipe[["scope"]] %||% environment(recipe$terms)

# The prototypes without the levels and value labels that no term needs, which may be ids.
lean_prototypes <- function(rows) {
  prototypes <- lapply(rows$prototypes, prototype_of)
  for (name in names(Filter(is.object, prototypes))) {
    used <- readers(rows, name)
    if (!any(used %in% level_columns(rows))) attr(prototypes[[name]], "labels") <- NULL
    if (!is.factor(prototypes[[name]])) next
    calls <- calls_on(rows, name)
    if (!length(calls) && length(used) == 1) {
      attr(prototypes[[name]], "levels") <- levels(rows$model[[used]])
    } else if (labels_suffice(rows, name, calls)) {
      prototypes[[name]] <- character()
    }
  }
  list2DF(prototypes)
}

# The expressions that are evaluated on `variable` in new data, other than its bare name.
calls_on <- function(recipe, variable) {
  unevaluated <- c(variable, attr(recipe$sources, "read_other_rows"))
  Filter(is.call, term_expressions(recipe$terms)[setdiff(readers(recipe, variable), unevaluated)])
}

traced <- function(recipe) names(Filter(Negate(is.null), recipe$sources))

# Whether the terms would be the same if the factor `name` were text.
labels_suffice <- function(rows, name, expressions) {
  x <- rows$variables[[name]]
  if (is.null(x) || is.ordered(x) || anyNA(levels(x))) {
    return(FALSE)
  }
  as_text <- replace(as.list(rows$variables), name, list(as.character(x)))
  same <- function(term) {
    inputs <- as_text[intersect(own_inputs(rows, term), names(as_text))]
    value <- quietly(expressions[[term]], list2env(inputs, parent = scope_of(rows)))
    same_values(value, rows$model[[term]]) &&
      is_row_wise(expressions[[term]], inputs, scope_of(rows), value)
  }
  all(vapply(names(expressions), same, NA))
}

# The variables that are levels: by their type, or because a factor has a level for each value.
factor_variables <- function(rows) {
  declared <- lapply(intersect(names(rows$xlevels), traced(rows)), function(name) {
    like <- match(rows$model[[name]], rows$model[[name]])
    Filter(function(variable) {
      x <- unclass(rows$variables[[variable]])
      identical(as.vector(x), as.vector(x[like]))
    }, rows$sources[[name]])
  })
  called <- lapply(term_expressions(rows$terms)[traced(rows)], made_factors)
  typed <- Filter(function(x) is_text(x) || is.logical(x), rows$prototypes)
  intersect(c(names(typed), unlist(c(declared, called))), names(rows$variables))
}

# The names of which some part of a term makes a factor, as in as.numeric(factor(k)).
made_factors <- function(expression) {
  if (!is.call(expression) || length(expression) < 2) {
    return(NULL)
  }
  if (function_name(expression) %in% c(FACTOR_MAKERS, "with_levels") && is.name(expression[[2]])) {
    return(as.character(expression[[2]]))
  }
  unlist(lapply(Filter(is.call, as.list(expression)[-1]), made_factors))
}

# The variables for the engine, written for the wire.
engine_variables <- function(rows, factors) {
  columns <- Map(function(x, name) {
    if (name %in% factors && inherits(x, "haven_labelled")) {
      # A declared missing value that a factor takes as a level stays one.
      x <- as.vector(unclass(x))
    }
    if (is.character(x) && name %in% setdiff(absorbed_columns(rows$terms), names(rows$xlevels))) {
      # Sorting so many ids in the user's locale would be slow.
      x <- factor(x, sort(unique(x), method = "radix"))
    }
    if (is_text(x)) x <- in_model_order(x, rows, name)
    write_column(x, typed = inherits(x, c("Date", "POSIXct")) && only_in_steps(rows, name))
  }, rows$variables, names(rows$variables))
  list(names = texts(names(columns)), columns = unname(columns))
}

# Effects are against the first level where the contrasts single out no other.
in_model_order <- function(x, rows, name) {
  coded <- Filter(function(term) identical(rows$sources[[term]], name), names(rows$xlevels))[1]
  if (is.na(coded) || (coded == name && is.factor(x))) {
    return(x)
  }
  x <- as.factor(x)
  codes <- level_codes(rows$model[[coded]], rows$xlevels[[coded]])
  levels <- levels(x)[order(codes[match(seq_len(nlevels(x)), as.integer(x))])]
  with_levels(x, structure(integer(), levels = levels, class = "factor"), name)
}

# Whether a date enters only through parts such as its year. Its effects are then named by dates.
only_in_steps <- function(rows, name) {
  expressions <- term_expressions(rows$terms)[intersect(readers(rows, name), traced(rows))]
  # Such a term is the same at any two moments within one day, or one second.
  later <- function(expression, fraction) {
    variables <- as.list(rows$variables)
    variables[[name]] <- restore_type(as.double(variables[[name]]) + fraction, variables[[name]][0])
    quietly(expression, list2env(variables, parent = scope_of(rows)))
  }
  all(vapply(expressions, function(term) identical(later(term, 1 / 8), later(term, 1 / 4)), NA))
}

# `variables` in the types that the fit had them in. `own` says that they are the engine's.
conform_variables <- function(recipe, variables, own = FALSE) {
  load_methods(c(variables, recipe$prototypes))
  for (name in intersect(names(variables), names(recipe$prototypes))) {
    prototype <- recipe$prototypes[[name]]
    x <- if (own) restore_type(variables[[name]], prototype) else variables[[name]]
    if (NCOL(x) != 1 || (identical(class(x), "numeric") && identical(prototype, numeric()))) next
    # These two are worked out only if conform() comes to need them.
    variables[[name]] <- conform(x, prototype, name,
      coded = is.logical(prototype) || all(readers(recipe, name) %in% level_columns(recipe)),
      bare = !length(calls_on(recipe, name))
    )
  }
  variables
}
