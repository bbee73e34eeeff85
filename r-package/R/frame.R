# From a formula and data to the rows of a fit, by the rules of lm().

# `given` holds the unevaluated subset, weights, freq_weights, cluster, validation, offset and
# exposure.
read_rows <- function(formula, data, given, na.action, contrasts = NULL, family = "auto") {
  if (inherits(formula, "terms") && !is.null(roles_of(formula))) formula <- written_formula(formula)
  if (!inherits(formula, "formula") || is.null(formula_parts(formula)$response)) {
    fail("formula must be a formula with a response, such as y ~ x; for text, use as.formula()")
  }
  if (is.matrix(data) || (is.object(data) && !is.list(data) && !is.environment(data))) {
    data <- as.data.frame(data)
  }
  offsets <- read_offsets(given, data, environment(formula))
  given <- given[setdiff(names(given), c("offset", "exposure"))]
  given <- lapply(given, eval, data, environment(formula))
  load_methods(given)
  read <- read_terms(formula, data, offsets)
  frame <- read$frame
  if (family == "auto" && NCOL(frame[[1]]) == 2) family <- "binomial"
  n <- nrow(frame)
  for (name in c("weights", "freq_weights")) {
    frame[[paste0("(", name, ")")]] <- read_weights(given[[name]], name, data, n)
  }
  frame[["(row)"]] <- seq_len(n)
  if (!is.null(subset <- read_subset(given[["subset"]], data, n))) {
    frame <- frame[subset, , drop = FALSE]
  }
  chosen <- frame[["(row)"]]
  seen <- frame
  frame <- drop_rows(frame, na.action)
  idle <- if (length(absorbed_columns(read$terms))) {
    padded <- identical(match.fun(na.action %||% stats::na.pass), stats::na.exclude)
    drop_idle(frame, read$terms, family, attr(seen, "row.names"), padded)
  }
  frame <- idle$frame %||% frame
  kept <- frame[["(row)"]]
  frame[["(row)"]] <- NULL
  take <- function(x) x[kept]
  frame[] <- Map(drop_levels, frame, names(frame))
  check_spelling(frame[[1]], names(frame)[1])
  attr(frame, "terms") <- read$terms
  # A variable that is a column of the frame as it stands shares that column's memory.
  variables <- list2DF(Map(function(x, name) {
    if (identical(read$sources[[name]], name) && !is.object(x)) frame[[name]] else take(x)
  }, read$variables, names(read$variables)))
  rows <- c(read[c("terms", "sources", "scope")], list(
    model = frame, variables = variables,
    prototypes = c(variables, read$prototypes[setdiff(names(read$prototypes), names(variables))]),
    weights = frame[["(weights)"]], freq_weights = frame[["(freq_weights)"]],
    na.action = attr(frame, "na.action"), n_missing = attr(frame, "n_missing"),
    response_family = idle$family %||% family
  ), idle$counts, learn_coding(frame, read$terms, contrasts))
  if (!is.null(idle)) rows$absorbed <- learn_absorbed(read$terms, seen, frame)
  if (!is.null(read$instruments)) rows$instruments <- code_instruments(read$instruments, frame)
  rows$prototypes <- lean_prototypes(rows)
  c(rows, list(
    groups = lapply(read_groups(given[["cluster"]], data, n), function(x) cluster_ids(take(x))),
    validation = take(plain_column(per_row(given[["validation"]], "validation", data, n))),
    chosen = chosen
  ))
}

# The model frame of all the rows, and what is needed to make it again for other rows.
read_terms <- function(formula, data, offsets) {
  # The source reference of a function in the formula holds the whole file that it was written in.
  if (any(c("function", "{") %in% all.names(formula))) {
    for (j in 2:3) formula[[j]] <- utils::removeSource(call("(", formula[[j]]))[[2]]
  }
  parts <- formula_parts(formula)
  terms <- model_terms(parts, formula, data, offsets$expressions)
  expressions <- as.list(attr(terms, "predvars"))[-1]
  if (!length(expressions)) expressions <- unmarked_variables(terms)
  read <- whole_frame(terms, expressions, offsets$data)
  frame <- read$frame
  env <- read$env
  expressions <- read$expressions
  check_roles(terms, frame)
  check_bars(terms, env)
  used <- which(rowSums(attr(design_terms(terms), "factors")) > 0)
  learned <- Map(learn_term, expressions[used], frame[used], MoreArgs = list(env))
  names(learned) <- names(frame)[used]
  expressions[used] <- lapply(learned, `[[`, "expression")
  sources <- variable_sources(learned, frame, env)
  row_wise <- expressions[used][!names(learned) %in% attr(sources, "read_other_rows")]
  terms <- structure(terms,
    predvars = as.call(c(quote(list), expressions)),
    dataClasses = vapply(frame, stats::.MFclass, "")
  )
  first <- if (!is.null(parts$instruments)) with_instruments(frame, parts, terms, data)
  list(
    frame = first$frame %||% frame, terms = terms, instruments = first$terms, sources = sources,
    variables = raw_variables(sources, frame, env), prototypes = input_prototypes(sources, env),
    scope = own_scope(row_wise, unlist(attr(sources, "inputs")), env)
  )
}

# The `frame` that the variables' `expressions` give, the `env` that has their names, and the
# expressions as they were evaluated.
whole_frame <- function(terms, expressions, data) {
  names <- all.vars(attr(terms, "variables"))
  env <- if (is.environment(data)) {
    data
  } else {
    list2env(as.list(data)[intersect(names, names(data))], parent = environment(terms))
  }
  load_methods(lapply(names, get0, env))
  expressions <- lapply(expressions, widen, env)
  attr(terms, "predvars") <- as.call(c(quote(list), expressions))
  frame <- stats::model.frame(terms, data, na.action = NULL)
  frame[] <- Map(function(x, name) {
    if (name %in% absorbed_columns(terms) && is_long(x)) as.character(x) else plain_column(x)
  }, frame, names(frame))
  list(frame = frame, env = env, expressions = expressions)
}

# The instruments join the model frame but not its terms, since new rows need none.
with_instruments <- function(frame, parts, terms, data) {
  terms <- instrument_terms(parts, terms)
  own <- whole_frame(terms, variables_of(terms), data)$frame
  if (nrow(own) != nrow(frame)) {
    fail("the instruments have ", nrow(own), " values for ", nrow(frame), " rows")
  }
  for (name in setdiff(names(own), names(frame))) frame[[name]] <- own[[name]]
  list(frame = frame, terms = structure(terms, dataClasses = vapply(own, stats::.MFclass, "")))
}

# The instruments' columns, and what each of their terms is made of.
code_instruments <- function(terms, frame) {
  x <- design_matrix(learn_coding(frame, terms, NULL), frame, terms)
  described <- lapply(seq_along(attr(terms, "term.labels")), function(j) {
    used <- attr(terms, "factors")[, j] > 0
    term_message(
      names(attr(terms, "dataClasses"))[used], which(attr(x, "assign") == j) - 2,
      unique(unlist(lapply(variables_of(terms)[used], all.vars))), kind = "instrument"
    )
  })
  list(x = unname(x[, -1, drop = FALSE]), names = colnames(x)[-1], terms = described)
}

per_row <- function(values, argument, data, n) {
  if (is.character(values) && length(values) == 1) {
    values <- data[[values]] %||% fail(argument, " names '", values, "', which is not in the data")
  }
  if (!is.null(values) && (!is.atomic(values) || length(values) != n)) {
    fail(argument, " has ", length(values), " values for ", n, " rows")
  }
  check_order(names(values), argument, data)
  values
}

# Values are matched to rows by position, so the same labels in another order are a mistake.
check_order <- function(labels, argument, data) {
  if (is.null(labels) || !is.data.frame(data) || length(labels) != nrow(data)) {
    return()
  }
  if (!identical(labels, row.names(data)) && setequal(labels, row.names(data))) {
    fail(
      argument, " has the data's row names in another order: ",
      "reorder it, or remove its names if it goes by position"
    )
  }
}

read_subset <- function(subset, data, n) {
  if (is.logical(subset) && length(subset) > 1) per_row(subset, "subset", data, n) else subset
}

read_weights <- function(values, argument, data, n) {
  if (inherits(values, "formula")) {
    values <- eval(formula_value(values, argument), data, environment(values))
    load_methods(list(values))
  }
  values <- plain_column(per_row(values, argument, data, n))
  if (is.null(values)) {
    return(NULL)
  }
  if (!is.numeric(values) && !is.logical(values)) fail(argument, " must be numeric")
  if (all(values == 0, na.rm = TRUE)) fail(argument, " are all zero")
  as.double(values)
}

read_groups <- function(cluster, data, n) {
  if (inherits(cluster, "formula")) {
    if (length(cluster) != 2 || !length(all.vars(cluster))) {
      fail("cluster must be a one-sided formula of variables, such as ~firm")
    }
    ways <- lapply(operands(cluster[[2]], "+"), function(way) {
      if (is_crossing(way)) joined(operands(way, "^"), ":") else way
    })
    cluster[[2]] <- joined(ways)
    frame <- stats::model.frame(cluster, data, na.action = NULL)
    load_methods(frame)
    # ~ firm + year is two ways of clustering, and ~ firm:year or ~ firm^year is one.
    cluster <- lapply(asplit(attr(attr(frame, "terms"), "factors") > 0, 2), function(used) {
      if (sum(used) == 1) frame[[which(used)]] else crossed_ids(frame[which(used)])
    })
  }
  if (is.matrix(cluster)) cluster <- as.data.frame(cluster)
  if (is.data.frame(cluster) && .row_names_info(cluster) > 0) {
    check_order(row.names(cluster), "cluster", data)
  }
  ways <- if (is.list(cluster) || length(cluster) <= 2) as.list(cluster) else list(cluster)
  if (length(ways) > 2) fail("cluster can have at most two variables")
  lapply(unname(ways), per_row, "cluster", data, n)
}

# A row of zero weight or of no trials is dropped like an incomplete one, so that it lends no level
# to a factor and other packages can line their own per-row values up by the na.action attribute.
drop_rows <- function(frame, na.action) {
  weights <- frame[intersect(c("(weights)", "(freq_weights)"), names(frame))]
  zero <- Reduce(`|`, lapply(weights, `%in%`, 0), FALSE)
  if (NCOL(y <- frame[[1]]) == 2 && is.numeric(y)) zero <- zero | rowSums(abs(y)) %in% 0
  if (!any(zero) && !anyNA(frame, recursive = TRUE)) {
    # data.table changes columns in place, so the fit takes copies.
    return(structure(take_rows(frame, seq_len(nrow(frame))), n_missing = 0))
  }
  action <- match.fun(na.action %||% stats::na.pass)
  padded <- identical(action, stats::na.exclude)
  if (padded || identical(action, stats::na.omit)) {
    # The same rows as these two would keep, with half the copying.
    gappy <- Filter(function(x) anyNA(x, recursive = TRUE), unclass(frame))
    keep <- if (length(gappy)) stats::complete.cases(gappy) & !zero else !zero
    kept <- take_rows(frame, which(keep))
  } else {
    frame[["(position)"]] <- seq_len(nrow(frame))
    kept <- action(frame[!zero, , drop = FALSE])
    padded <- inherits(attr(kept, "na.action"), "exclude")
    keep <- frame[["(position)"]] %in% kept[["(position)"]]
    kept[["(position)"]] <- NULL
  }
  if (!nrow(kept) && !all(zero)) {
    gaps <- vapply(frame, function(x) sum(is.na(x)), 0)
    fail(
      "no row is complete; column '", names(which.max(gaps)), "' has the most missing values. ",
      "If the text NA is a level, read the file with na.strings = \"\""
    )
  }
  dropped <- dropped_rows(which(!keep), attr(frame, "row.names"), padded)
  structure(kept, na.action = dropped, n_missing = length(dropped) - sum(zero))
}

take_rows <- function(frame, rows) {
  columns <- lapply(frame, rows_of, rows)
  structure(columns, class = "data.frame", row.names = attr(frame, "row.names")[rows])
}

dropped_rows <- function(positions, labels, padded = FALSE) {
  if (length(positions)) {
    structure(positions, names = labels[positions], class = if (padded) "exclude" else "omit")
  }
}

drop_levels <- function(x, name) {
  if (!is.factor(x) || all(tabulate(x, nlevels(x)) > 0)) {
    return(x)
  }
  if (!is.null(attr(x, "contrasts"))) {
    warn(paste0("contrasts dropped from factor ", name, " due to missing levels"))
  }
  droplevels(x)
}

# The levels and contrasts of the factors, once the engine has agreed to a matrix of that size.
learn_coding <- function(frame, terms, contrasts) {
  terms <- restrict_terms(terms, attr(design_terms(terms), "kinds") != "absorbed")
  frame <- frame[names(attr(terms, "dataClasses"))]
  typed <- vapply(frame, is.character, NA)
  # Sorting in the user's locale is slow, so it waits until the text is known not to be an id.
  xlevels <- lapply(Filter(is_text, frame), function(x) {
    levels(x) %||% unique(x[!is.na(x)])
  })
  widths <- vapply(frame, NCOL, 0)
  widths[names(xlevels)] <- lengths(xlevels)
  factors <- attr(terms, "factors")
  engine(
    "screen", rows = as.double(nrow(frame)),
    width = sum(apply(factors > 0, 2, function(used) prod(widths[used]))),
    texts = lapply(names(frame)[typed], function(name) {
      list(name = enc2utf8(name), levels = texts(xlevels[[name]]))
    })
  )
  xlevels[names(frame)[typed]] <- lapply(xlevels[names(frame)[typed]], sort)
  coded <- names(frame)[names(frame) %in% names(xlevels) | vapply(frame, is.logical, NA)]
  if (length(contrasts) && (!is.list(contrasts) || is.null(names(contrasts)))) {
    fail("contrasts must be a list named by factor, such as list(g = \"contr.sum\")")
  }
  if (length(unknown <- setdiff(names(contrasts), coded))) {
    fail("contrasts names '", unknown[1], "', which is not a factor in the formula")
  }
  chosen <- lapply(stats::setNames(nm = coded), function(name) {
    levels <- xlevels[[name]] %||% c("FALSE", "TRUE")
    choose_contrasts(frame[[name]], levels, contrasts[[name]], environment(terms))
  })
  list(xlevels = xlevels, contrasts = chosen)
}

choose_contrasts <- function(x, levels, given, env) {
  if (length(levels) == 1) {
    # R refuses to code one level. As a column of zeros it is reported as aliased.
    return(matrix(0, 1, 1, dimnames = list(levels, levels)))
  }
  own <- attr(x, "contrasts") %||% unname(getOption("contrasts")[[1 + is.ordered(x)]])
  if (is.null(given) && is.matrix(own)) {
    return(own)
  }
  given <- given %||% own
  if (is.character(given)) {
    if (exists(given, asNamespace("stats"), inherits = FALSE)) {
      return(given)
    }
    # Any other function may have changed, or be absent, when the fit predicts.
    given <- get(given, env, mode = "function")(levels)
  }
  x <- factor(levels, levels, exclude = NULL)
  stats::contrasts(x, if (is.matrix(given)) ncol(given)) <- given
  attr(x, "contrasts")
}
