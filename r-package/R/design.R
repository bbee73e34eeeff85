# Model matrices for the training rows, for new data and for the engine's perturbed variables.
# A `recipe` is any list with these fields, such as a fit. It holds no rows.
RECIPE <- c("terms", "xlevels", "contrasts", "sources", "prototypes", "assign")

# Some of the terms, coded as they are in the whole formula. Subsetting with `[` would recode
# them, and would parse their labels.
restrict_terms <- function(terms, keep = TRUE) {
  factors <- attr(terms, "factors")[, keep, drop = FALSE]
  used <- rowSums(factors) > 0
  for (name in c("variables", "predvars")) attr(terms, name) <- attr(terms, name)[c(TRUE, used)]
  for (name in c("term.labels", "order")) attr(terms, name) <- attr(terms, name)[keep]
  structure(terms,
    factors = factors[used, , drop = FALSE], dataClasses = attr(terms, "dataClasses")[which(used)],
    response = 0L
  )
}

# The first column is always the intercept, so that every factor has a baseline.
design_matrix <- function(recipe, frame, terms = restrict_terms(recipe$terms)) {
  classes <- attr(terms, "dataClasses")
  frame <- frame[names(classes)]
  columns <- Map(code_column, names(classes), classes, MoreArgs = list(frame, recipe))
  coded <- structure(
    columns, class = "data.frame", row.names = .row_names_info(frame, 0L), terms = terms
  )
  stats::model.matrix(terms, coded)
}

code_column <- function(name, class, frame, recipe) {
  x <- frame[[name]]
  contrasts <- recipe$contrasts[[name]]
  if (is.null(contrasts)) {
    if (is.factor(x) || is.character(x) || is.complex(x) || is.list(x)) {
      fail("column '", name, "' must hold real numbers, but holds ", class(x)[1], " values")
    }
    if (is.logical(x)) storage.mode(x) <- "double"
    return(if (inherits(x, "integer64")) as.double(x) else x)
  }
  levels <- recipe$xlevels[[name]] %||% c("FALSE", "TRUE")
  if (class == "logical" && is.numeric(x) && all(x %in% c(0, 1, NA))) x <- as.logical(x)
  codes <- if (is.factor(x)) match(levels(x), levels)[x] else match(as.character(x), levels)
  # An incomplete row gets NA whatever its level, which the fit may have seen in no other row.
  if (anyNA(codes) && any(unseen <- is.na(codes) & stats::complete.cases(frame))) {
    fail("column '", name, "' has the level '", x[unseen][1], "', which the fit never saw")
  }
  structure(codes, levels = levels, class = "factor", contrasts = contrasts)
}

# New rows for the engine. A fit from a Python formula has its columns made in Python.
new_rows <- function(object, newdata) {
  if (is.matrix(newdata) || !is.data.frame(newdata) && !any(lengths(object$sources) == 0)) {
    newdata <- as.data.frame(newdata, optional = TRUE)
  }
  # Without this, R would quietly take a missing column from the formula's environment.
  if (length(absent <- setdiff(unlist(object$sources), names(newdata)))) {
    fail("newdata has no column '", absent[1], "'")
  }
  if (isTRUE(object$python_formula)) {
    frame <- as.data.frame(newdata)[names(object$sources)]
    return(list(message = list(frame = write_frame(frame)), labels = row.names(frame)))
  }
  frame <- stats::model.frame(restrict_terms(object$terms), newdata, na.action = NULL)
  if (is.data.frame(newdata) && nrow(frame) != nrow(newdata)) {
    fail("the formula takes its variables from outside newdata; fit with data = and bare names")
  }
  list(message = list(x = doubles(design_matrix(object, frame))), labels = row.names(frame))
}

# The model frame that `variables` give, where those are as in a fit's `variables`.
evaluate_frame <- function(recipe, variables, terms = restrict_terms(recipe$terms)) {
  for (name in intersect(names(variables), names(recipe$prototypes))) {
    variables[[name]] <- restore_type(variables[[name]], recipe$prototypes[[name]])
  }
  names <- names(attr(terms, "dataClasses"))
  columns <- Map(function(name, expression) {
    if (!is.null(recipe$sources[[name]])) {
      return(eval(expression, variables, environment(terms)))
    }
    variables[[name]] %||% as.matrix(variables[own_variables(recipe, name)])
  }, names, as.list(attr(terms, "predvars"))[-1])
  structure(columns, class = "data.frame", row.names = .row_names_info(variables, 0L))
}

own_variables <- function(recipe, name) {
  recipe$sources[[name]] %||% attr(recipe$sources, "parts")[[name]]
}

# Python holds dates and logicals as numbers, and levels as text.
restore_type <- function(x, prototype) {
  if (is.factor(prototype)) {
    levels <- levels(prototype)
    known <- level_text(levels)
    unseen <- setdiff(as.character(x), c(known, NA))
    return(structure(
      match(as.character(x), c(known, unseen)), levels = c(levels, unseen), class = class(prototype)
    ))
  }
  if (inherits(prototype, "Date") && inherits(x, "POSIXct")) {
    return(as.Date(x))
  }
  if (is.numeric(x) && is.logical(prototype)) {
    return(as.logical(x))
  }
  if (is.numeric(x) && inherits(prototype, c("Date", "POSIXct", "difftime"))) {
    mostattributes(x) <- attributes(prototype)
  }
  x
}

# The function through which Python asks for columns of the model matrix, counted from zero.
matrix_callback <- function(recipe) {
  recipe <- unclass(recipe)[RECIPE]
  function(request) {
    answer({
      request <- unpack(request)
      columns <- (request$columns %||% (seq_along(recipe$assign) - 1)) + 1
      keep <- sort(unique(recipe$assign[columns]))
      terms <- restrict_terms(recipe$terms, keep)
      frame <- suppressWarnings(evaluate_frame(recipe, read_frame(request$frame), terms))
      x <- design_matrix(recipe, frame, terms)
      doubles(x[, 1 + match(columns, which(recipe$assign %in% keep)), drop = FALSE])
    })
  }
}

describe_terms <- function(recipe) {
  factors <- attr(restrict_terms(recipe$terms), "factors") > 0
  columns <- split(seq_along(recipe$assign) - 1, factor(recipe$assign, seq_len(ncol(factors))))
  term <- function(name, columns, variables, categorical = FALSE) {
    list(
      name = enc2utf8(name), columns = doubles(columns), variables = texts(variables),
      categorical = categorical
    )
  }
  described <- lapply(seq_along(columns), function(j) {
    used <- names(recipe$sources)[factors[, j]]
    variables <- unique(unlist(lapply(used, own_variables, recipe = recipe)))
    if (length(used) == 1 && is.null(recipe$sources[[used]]) && length(variables) > 1) {
      # A matrix in a formula is a table of predictors, each with a direction of its own.
      return(unname(Map(term, variables, columns[[j]], variables)))
    }
    categorical <- any(used %in% names(recipe$contrasts))
    list(term(paste(used, collapse = ":"), columns[[j]], variables, categorical))
  })
  do.call(c, described)
}

# The variables that are levels: by their type, or by a call such as factor(x).
factor_variables <- function(recipe) {
  makers <- c("factor", "as.factor", "ordered", "as.ordered", "C", "relevel", "as.character")
  declared <- function(expression) {
    if (!is.call(expression)) {
      return(as.character(expression))
    }
    if (any(all.names(expression[[1]]) %in% makers)) declared(expression[[2]])
  }
  calls <- Filter(is.call, as.list(attr(restrict_terms(recipe$terms), "variables"))[-1])
  typed <- Filter(function(x) is.factor(x) || is.character(x) || is.logical(x), recipe$prototypes)
  union(names(typed), unlist(lapply(calls, declared)))
}

# The training rows for the engine. Fitting alone needs neither their labels nor their variables.
design_message <- function(rows, x = design_matrix(rows, rows$model), variables = TRUE) {
  y <- rows$model[[1]]
  if (NCOL(y) != 1) fail("the response must be one column; give counts as freq_weights")
  if (is.complex(y)) fail("the response must be real")
  names <- names(rows$coefficients) %||% make.unique(colnames(x)[-1])
  message <- list(
    x = x, names = texts(names), terms = describe_terms(rows),
    y = write_column(if (is.logical(y)) factor(y) else y),
    response = enc2utf8(names(rows$model)[1]), formula = enc2utf8(deparse1(rows$terms)),
    weights = doubles(rows$weights), freq_weights = doubles(rows$freq_weights),
    dropped = doubles(as.integer(rows$na.action) - 1), n_missing = as.double(rows$n_missing)
  )
  if (!variables) {
    return(message)
  }
  c(message, list(
    labels = row_labels(rows), variables = write_frame(rows$variables),
    factors = texts(factor_variables(rows)), model_matrix = matrix_callback(rows)
  ))
}

row_labels <- function(rows) {
  kept <- attr(rows$model, "row.names")
  dropped <- rows$na.action
  labels <- vector(typeof(kept), length(kept) + length(dropped))
  labels[!seq_along(labels) %in% dropped] <- kept
  if (is.character(kept)) {
    return(texts(replace(labels, dropped, names(dropped))))
  }
  doubles(labels)
}

# A fit as the engine takes it back, with its rows if the operation needs them.
held <- function(object, rows = FALSE) {
  if (!inherits(object, "simfit")) fail("object must be a fit from simfit()")
  attach <- rows && !is.null(object[["model"]]) && !isTRUE(object$python_formula)
  c(list(state = object$state), if (attach) list(rows = design_message(object)))
}

training_frame <- function(object) {
  object[["model"]] %||% fail("this needs the training data, which was removed from the fit")
}
