# Groups, other rows and chosen values, for effects and averaged predictions.

# `by` as a list of named columns, with a value for each of the fit's rows or of `newdata`'s.
read_by <- function(by, fit, newdata = NULL) {
  if (is.null(by)) {
    return(NULL)
  }
  if (inherits(by, "formula")) {
    if (length(by) != 2) fail("by must be a one-sided formula, such as ~ region")
    parts <- summands(by[[2]])
    columns <- named_columns(all.vars(by), fit, newdata)
    by <- lapply(parts, eval, columns, environment(by))
    names(by) <- vapply(parts, deparse1, "")
  } else if (is.character(by) && (length(by) == 1 || !length(by) %in% row_counts(fit, newdata))) {
    columns <- named_columns(by, fit, newdata)
    if (length(unknown <- setdiff(by, names(columns)))) {
      fail("by names '", unknown[1], "', which is not a column of the data")
    }
    by <- columns[by]
  } else if (!is.list(by)) {
    by <- list(group = by)
  }
  if (!length(by) || !all(nzchar(names(by) %||% "")) || anyDuplicated(names(by))) {
    fail("by must have at least one column, and a different name for each")
  }
  load_methods(by)
  lapply(by, for_rows, "by", fit, newdata)
}

# How many values an argument may have: for the fit's own rows, those that it left out may be there.
row_counts <- function(fit, newdata) {
  nrow(newdata) %||% (nrow(training_frame(fit)) + c(0, length(fit$na.action)))
}

for_rows <- function(values, argument, fit, newdata) {
  counts <- row_counts(fit, newdata)
  if (!is.atomic(values) || NCOL(values) != 1 || !length(values) %in% counts) {
    fail(argument, " has ", length(values), " values for ", counts[1], " rows")
  }
  if (length(values) > counts[1]) values <- values[-fit$na.action]
  check_order(names(values), argument, newdata %||% fit$model)
  values
}

# Those of `names` that are columns of `newdata`, or else of the data behind the fit.
named_columns <- function(names, fit, newdata) {
  own <- as.list(newdata %||% c(fit$variables, fit$model))
  found <- own[intersect(names, names(own))]
  others <- setdiff(names, names(own))
  if (!is.null(newdata) || !length(others)) {
    return(found)
  }
  source <- find_data(fit, others)
  if (is.null(source)) {
    return(found)
  }
  if (!source$unchanged) {
    fail("the data has changed since the fit, so give the values of '", others[1], "' themselves")
  }
  c(found, lapply(as.list(source$data)[intersect(others, names(source$data))], `[`, source$rows))
}

# The data frame that the fit's call names, if it has any of the `wanted` columns: where it is, the
# fit's rows in it, and whether they still hold the fit's values. It is sought where the formula was
# written and among the callers too, since a formula may be written far from its fit.
find_data <- function(fit, wanted) {
  own <- Filter(is_vector, c(fit$variables, fit$model))
  places <- c(environment(fit$terms), if (is.name(fit$call$data)) rev(sys.frames()))
  best <- NULL
  seen <- NULL
  for (env in places) {
    data <- tryCatch(eval(fit$call$data, env), error = function(error) NULL)
    if (!is.data.frame(data) || !any(wanted %in% names(data)) || identical(data, seen)) next
    seen <- data
    rows <- match(row.names(fit$model), row.names(data))
    same <- function(name) same_values(plain_column(data[[name]][rows]), plain_column(own[[name]]))
    unchanged <- !anyNA(rows) && all(vapply(intersect(names(own), names(data)), same, NA))
    merit <- unchanged + mean(wanted %in% names(data))
    if (merit > (best$merit %||% 0)) {
      best <- list(data = data, env = env, rows = rows, unchanged = unchanged, merit = merit)
    }
  }
  best
}

# The engine gets each column of `by` as a factor, and answers with its codes.
group_values <- function(column) {
  values <- sort(unique(column[!is.na(column)]))
  if (is.factor(values)) droplevels(values) else values
}

by_message <- function(by) {
  as_factor <- function(column) {
    values <- group_values(column)
    codes <- if (is_long(column)) bit64::match(column, values) else match(column, values)
    structure(codes, levels = make.unique(as.character(values)), class = "factor")
  }
  if (!is.null(by)) write_frame(lapply(by, as_factor))
}

group_columns <- function(by, codes, taken) {
  if (length(clash <- intersect(names(by), taken))) {
    fail("by has a column '", clash[1], "', as the result does: rename it, as in list(group = x)")
  }
  Map(function(column, at) unname(group_values(column)[at]), by, codes)
}

# New rows with the variables behind them, which effects change.
rows_to_change <- function(fit, newdata) {
  message <- new_rows(fit, newdata)$message
  if (!isTRUE(fit$python_formula)) {
    frame <- new_frame(fit, newdata)
    untraced <- lapply(setdiff(names(fit$sources), traced(fit)), function(name) {
      split_columns(frame[name])
    })
    variables <- conform_variables(fit, as.list(newdata)[unique(unlist(fit$sources))])
    message$frame <- like_variables(fit, c(variables, do.call(c, untraced)))
  }
  c(message, list(labels = label_message(attr(newdata, "row.names"))))
}

# Values that a user chose for some variables.
chosen_values <- function(fit, values) {
  if (isTRUE(fit$python_formula)) {
    return(write_frame(values, TRUE))
  }
  like_variables(fit, conform_variables(fit, values))
}

# Variables written for the wire just as the fit's own are.
like_variables <- function(fit, variables) {
  own <- engine_variables(fit, factor_variables(fit))
  columns <- Map(function(x, name) {
    like <- own$columns[[match(name, names(fit$variables))]]
    if (is.null(like$levels)) {
      return(write_column(x, typed = identical(like$kind, "time")))
    }
    like$values <- doubles(match(level_text(x), unlist(like$levels)))
    if (any(unseen <- is.na(like$values) & !is.na(x))) refuse_level(name, x[unseen][1])
    like
  }, variables, names(variables))
  list(names = texts(names(variables)), columns = unname(columns))
}

read_newdata <- function(newdata) {
  listed <- !is.null(newdata) && !is.data.frame(newdata)
  if (listed) as.data.frame(newdata, optional = TRUE) else newdata
}
