# Model matrices for the training rows, for new data and for the engine's perturbed variables.
# A `recipe` is any list with these fields, such as a fit. It holds no rows.
RECIPE <- c(
  "terms", "xlevels", "contrasts", "sources", "prototypes", "assign", "scope", "absorbed"
)

# Some of the terms, coded as they are in the whole formula. Subsetting with `[` would recode
# them, and would parse their labels. Offsets and fixed effects count as terms here.
restrict_terms <- function(terms, keep = TRUE) {
  terms <- design_terms(terms)
  factors <- attr(terms, "factors")[, keep, drop = FALSE]
  used <- rowSums(factors) > 0
  for (name in c("variables", "predvars")) attr(terms, name) <- attr(terms, name)[c(TRUE, used)]
  for (name in c("term.labels", "order", "kinds")) attr(terms, name) <- attr(terms, name)[keep]
  structure(terms,
    factors = factors[used, , drop = FALSE], dataClasses = attr(terms, "dataClasses")[which(used)],
    response = 0L, intercept = 1L
  )
}

# The first column is always the intercept, so that every factor has a baseline.
design_matrix <- function(recipe, frame, terms = restrict_terms(recipe$terms)) {
  frame <- frame[names(attr(terms, "dataClasses"))]
  check_exposure(terms, frame)
  absorbed <- attr(terms, "kinds") == "absorbed"
  if (!any(absorbed)) {
    return(coded_columns(recipe, frame, terms))
  }
  # The rows of a group that was dropped are incomplete, and may have levels that no other has.
  frame[["(codes)"]] <- codes <- absorbed_codes(recipe, frame, attr(terms, "term.labels")[absorbed])
  x <- if (all(absorbed)) {
    structure(matrix(1, nrow(frame)), assign = 0L)
  } else {
    coded_columns(recipe, frame, restrict_terms(terms, !absorbed))
  }
  structure(cbind(x, codes), assign = c(attr(x, "assign"), which(absorbed)))
}

coded_columns <- function(recipe, frame, terms) {
  classes <- attr(terms, "dataClasses")
  columns <- Map(code_column, names(classes), classes, MoreArgs = list(frame, recipe))
  coded <- structure(
    columns, class = "data.frame", row.names = .row_names_info(frame, 0L), terms = terms
  )
  stats::model.matrix(terms, coded)
}

code_column <- function(name, class, frame, recipe) {
  x <- plain_column(frame[[name]])
  contrasts <- recipe$contrasts[[name]]
  if (is.null(contrasts)) {
    if (is_text(x) || is.complex(x) || is.list(x)) {
      fail("column '", name, "' must hold real numbers, but holds ", class(x)[1], " values")
    }
    if (is.logical(x)) storage.mode(x) <- "double"
    return(x)
  }
  levels <- recipe$xlevels[[name]] %||% c("FALSE", "TRUE")
  if (class == "logical" && is.numeric(x) && all(x %in% c(0, 1, NA))) x <- as.logical(x)
  codes <- level_codes(x, levels)
  # An incomplete row gets NA whatever its level, which the fit may have seen in no other row.
  if (anyNA(codes) && any(unseen <- is.na(codes) & stats::complete.cases(frame))) {
    refuse_level(name, x[unseen][1])
  }
  structure(codes, levels = levels, class = "factor", contrasts = contrasts)
}

# New rows for the engine. A fit from a Python formula has its columns made in Python.
new_rows <- function(object, newdata) {
  if (is.matrix(newdata) || !is.data.frame(newdata) && !any(lengths(object$sources) == 0)) {
    newdata <- as.data.frame(newdata, optional = TRUE)
  }
  if (isTRUE(object$python_formula)) {
    check_columns(names(object$sources), newdata)
    frame <- as.data.frame(newdata)[names(object$sources)]
    return(list(message = list(frame = write_frame(frame, TRUE)), labels = row.names(frame)))
  }
  frame <- new_frame(object, newdata)
  list(message = list(x = doubles(design_matrix(object, frame))), labels = row.names(frame))
}

new_frame <- function(recipe, newdata) {
  frame <- evaluate_frame(recipe, conform_variables(recipe, as.list(newdata)))
  if (is.data.frame(newdata)) {
    frame <- structure(frame, row.names = .row_names_info(newdata, 0L))
  }
  if (length(unique(c(nrow(frame), vapply(frame, NROW, 0)))) > 1) {
    fail("the variables in newdata have different lengths")
  }
  frame
}

# Without this, R would quietly take a missing column from the formula's environment.
check_columns <- function(names, newdata) {
  if (length(absent <- setdiff(names, names(newdata)))) {
    fail("newdata has no column '", absent[1], "'")
  }
}

# The model frame that a list of `variables` gives, once they have the fit's types.
evaluate_frame <- function(recipe, variables, terms = restrict_terms(recipe$terms)) {
  expressions <- term_expressions(terms)
  columns <- Map(evaluate_column, names(expressions), expressions, list(recipe), list(variables))
  structure(columns, class = "data.frame", row.names = .set_row_names(NROW(columns[[1]])))
}

evaluate_column <- function(name, expression, recipe, variables) {
  if (is.null(recipe$sources[[name]])) {
    parts <- own_variables(recipe, name)
    if (!is.null(variables[[name]])) {
      return(in_order(variables[[name]], name, parts))
    }
    if (all(parts %in% names(variables))) {
      return(do.call(cbind, variables[parts]))
    }
  }
  inputs <- column_inputs(name, expression, recipe, variables)
  evaluate_rows(expression, variables[inputs], scope_of(recipe))
}

# A matrix's columns, matched by name to the `parts` that it had in the fit.
in_order <- function(x, name, parts) {
  if (NCOL(x) != length(parts)) {
    fail("'", name, "' has ", NCOL(x), " columns, but had ", length(parts), " in the fit")
  }
  given <- paste0(name, colnames(x))
  if (length(parts) == 1 || !any(given %in% parts)) {
    return(x)
  }
  check_columns(parts, stats::setNames(nm = make.unique(given)))
  x[, match(parts, make.unique(given)), drop = FALSE]
}

# The variables from which a column is made for new rows, if it can be.
column_inputs <- function(name, expression, recipe, variables) {
  inputs <- own_inputs(recipe, name)
  row_wise <- !name %in% attr(recipe$sources, "read_other_rows")
  if (is.null(attr(recipe$sources, "inputs"))) {
    # A version 1 fit did not look into its terms, so that is done here.
    inputs <- inputs %||% intersect(all.vars(expression), names(variables))
    check_columns(inputs, variables)
    known <- if (all(inputs %in% names(recipe[["variables"]]))) {
      as.list(recipe$variables)[inputs]
    } else {
      lapply(variables[inputs], with_neighbours)
    }
    row_wise <- !length(inputs) || is_row_wise(expression, known, scope_of(recipe))
  }
  if (!row_wise) {
    fail(
      name, " depends on other rows, so it has no value for new ones: ",
      "make it a column of the data, and fit again"
    )
  }
  outside <- is.call(expression) && is.null(recipe$sources[[name]]) &&
    !all(inputs %in% names(variables))
  if (outside || !length(inputs)) {
    fail(name, " takes its variables from outside newdata; fit with data = and bare names")
  }
  check_columns(inputs, variables)
  inputs
}

# A lone row has no others to show that a term reads them, so some are made up.
with_neighbours <- function(x) {
  if (NROW(x) != 1) {
    return(x)
  }
  x <- rows_of(x, c(1, 1, 1))
  if (is.numeric(x)) x * c(1, 1 + 1e-3, 1 - 1e-3) else x
}

# The function through which Python asks for columns of the model matrix, counted from zero. It
# asks for all of them on a user's new data, and for some on the fit's own variables, changed.
matrix_callback <- function(recipe) {
  scope <- scope_of(recipe)
  recipe <- stats::setNames(unclass(recipe)[RECIPE], RECIPE)
  environment(recipe$terms) <- scope
  function(request) {
    answer({
      request <- unpack(request)
      variables <- read_frame(request$frame)
      x <- if (is.null(request$columns)) {
        design_matrix(recipe, new_frame(recipe, variables))[, -1, drop = FALSE]
      } else {
        changed_columns(recipe, variables, request$columns + 1)
      }
      doubles(x)
    })
  }
}

changed_columns <- function(recipe, variables, columns) {
  keep <- sort(unique(recipe$assign[columns]))
  terms <- restrict_terms(recipe$terms, keep)
  variables <- conform_variables(recipe, as.list(variables), own = TRUE)
  x <- design_matrix(recipe, suppressWarnings(evaluate_frame(recipe, variables, terms)), terms)
  tangled <- Filter(function(name) length(shared_variables(recipe, name)), names(recipe$sources))
  within <- attr(terms, "factors")[names(attr(terms, "dataClasses")) %in% tangled, , drop = FALSE]
  x[, attr(x, "assign") %in% which(colSums(within) > 0)] <- NA
  x[, 1 + match(columns, which(recipe$assign %in% keep)), drop = FALSE]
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
