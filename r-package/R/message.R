# The training rows as the engine reads them; simstat/bridge/design.py is the other end.

# Fitting alone needs neither the rows' labels nor their variables.
design_message <- function(rows, x = design_matrix(rows, rows$model), variables = TRUE) {
  message <- list(
    x = x, names = texts(column_names(rows)), terms = describe_terms(rows, x),
    response = response_message(rows$model, rows[["response_family"]] %||% "auto"),
    formula = enc2utf8(deparse1(written_formula(rows$terms))),
    instruments = instrument_message(rows),
    weights = doubles(rows$weights), freq_weights = doubles(rows$freq_weights),
    dropped = doubles(as.integer(rows$na.action) - 1), n_missing = as.double(rows$n_missing),
    n_singletons = rows[["n_singletons"]] %||% 0, n_uninformative = rows[["n_uninformative"]] %||% 0
  )
  if (!variables) {
    return(message)
  }
  factors <- factor_variables(rows)
  c(message, list(
    labels = label_message(row_labels(rows)), variables = engine_variables(rows, factors),
    factors = texts(factors), others = texts(other_inputs(rows)),
    model_matrix = matrix_callback(rows), plain = is_plain(rows), needs_rows = needs_rows(rows)
  ))
}

instrument_message <- function(rows) {
  if (!is.null(instruments <- rows[["instruments"]])) {
    instruments$x <- doubles(instruments$x)
    instruments$names <- texts(instruments$names)
    instruments
  }
}

# The names of the design's columns. Fits saved by earlier versions had a coefficient for each.
column_names <- function(rows) rows[["column_names"]] %||% names(rows$coefficients)

# For each column of the design, its term's kind, or "curve" or "outside curve".
kinds_of_columns <- function(rows) {
  kinds <- attr(design_terms(rows$terms), "kinds")
  curved <- which(!is.na(roles_of(rows$terms)$shapes))
  kinds[curved] <- ifelse(kinds[curved] == "index", "curve", "outside curve")
  kinds[rows$assign]
}

# The names of a fit's columns of these kinds.
columns_of <- function(rows, ...) {
  column_names(rows)[(rows[["column_kinds"]] %||% "index") %in% c(...)]
}

# Names the columns of the design `x` as Python would.
name_columns <- function(rows, x) {
  names <- colnames(x)[-1]
  absorbed <- rows$column_kinds == "absorbed"
  shared <- absorbed & names %in% names[!absorbed]
  names[shared] <- sprintf("absorbed(%s)", names[shared])
  exposure <- names %in% roles_of(rows$terms)$arguments[["exposure"]]
  names[exposure] <- sub("^offset[(]log(.*)[)]$", "exposure\\1", names[exposure])
  make.unique(names)
}

term_message <- function(operands, columns, variables, name = paste(operands, collapse = ":"),
                         categorical = FALSE, kind = "index", ...) {
  list(
    name = enc2utf8(name), operands = texts(operands), columns = doubles(columns),
    variables = texts(variables), categorical = categorical, kind = kind, ...
  )
}

describe_terms <- function(rows, x) {
  terms <- restrict_terms(rows$terms)
  columns <- split(seq_along(rows$assign), factor(rows$assign, seq_along(attr(terms, "kinds"))))
  do.call(c, lapply(seq_along(columns), function(j) describe_term(rows, terms, j, columns[[j]], x)))
}

# The engine's terms for the `j`th of `terms`, which has these `columns`.
describe_term <- function(rows, terms, j, columns, x) {
  reads <- attr(terms, "factors")[, j] > 0
  used <- names(attr(terms, "dataClasses"))[reads]
  roles <- roles_of(terms)
  kind <- attr(terms, "kinds")[j]
  if (kind == "absorbed") used <- roles$absorbed[[attr(terms, "term.labels")[j]]]
  endogenous <- isTRUE(roles$endogenous[j])
  own <- unique(unlist(lapply(used, own_variables, recipe = rows)))
  if (length(used) == 1 && is.null(rows$sources[[used]]) && length(own) > 1) {
    # A matrix in a formula is a table of predictors, each with a direction of its own.
    return(unname(Map(term_message, own, columns - 1, own, kind = kind, endogenous = endogenous)))
  }
  variables <- union(own, unlist(lapply(used, shared_variables, recipe = rows)))
  term <- term_message(
    used, columns - 1, variables,
    categorical = kind == "absorbed" || any(used %in% names(rows$contrasts)), kind = kind,
    endogenous = endogenous
  )
  if (kind == "absorbed") {
    term$levels <- absorbed_levels(rows$model[used], x[, 1 + columns])
  } else if (kind == "offset") {
    term$name <- enc2utf8(column_names(rows)[columns])
    term$argument <- c(names(Filter(function(name) name == used, roles$arguments)), "")[1]
  } else if (!is.na(shape <- roles$shapes[j] %||% NA)) {
    term$shape <- enc2utf8(shape)
    term$operands <- texts(column_name(variables_of(terms)[[which(reads)]][[2]]))
  }
  list(term)
}

# Whether new data needs none of R's conversions and refusals.
is_plain <- function(recipe) {
  typed <- vapply(recipe$prototypes, inherits, NA, c(TIME_CLASSES, "haven_labelled_spss"))
  !any(typed) && !length(attr(recipe$sources, "read_other_rows")) && is.null(roles_of(recipe$terms))
}

# The columns of new data that untraced terms can be made from.
other_inputs <- function(recipe) {
  sent <- names(recipe[["variables"]] %||% recipe$prototypes)
  setdiff(unlist(attr(recipe$sources, "inputs")), sent)
}

# The names of all the rows, with those that were left out.
row_labels <- function(rows) {
  kept <- attr(rows$model, "row.names")
  dropped <- rows$na.action
  labels <- vector(typeof(kept), length(kept) + length(dropped))
  labels[!seq_along(labels) %in% dropped] <- kept
  replace(labels, dropped, as.vector(names(dropped), typeof(kept)))
}

label_message <- function(labels) if (is.character(labels)) texts(labels) else doubles(labels)

# The design for an R formula that Python was given, which simstat/bridge/formula.py asks for.
formula_for_python <- function(formula, data, request) {
  answer({
    request <- unpack(request)
    data <- data %||% read_frame(request$frame)
    given <- request[intersect(c("weights", "freq_weights", "offset", "exposure"), names(request))]
    na.action <- if (request$missing == "drop") stats::na.omit
    prepare(formula, data, given, na.action, NULL, list(), TRUE, request$family)$design
  })
}
