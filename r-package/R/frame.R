# From a formula and data to the rows of a fit, by the rules of lm().

# `given` holds the unevaluated subset, weights, freq_weights, cluster and validation.
read_rows <- function(formula, data, given, na.action, contrasts = NULL) {
  if (!inherits(formula, "formula") || length(formula) != 3) {
    fail("formula must be a formula with a response, such as y ~ x; for text, use as.formula()")
  }
  if (is.matrix(data)) data <- as.data.frame(data)
  given <- lapply(given, eval, data, environment(formula))
  frame <- stats::model.frame(formula, data, na.action = NULL)
  terms <- check_terms(attr(frame, "terms"))
  attr(terms, "intercept") <- 1L
  for (j in 1 + which(vapply(frame, is.factor, NA))) {
    attr(terms, "predvars")[[j]] <- without_recoding(attr(terms, "predvars")[[j]])
  }
  n <- nrow(frame)
  sources <- variable_sources(terms, frame, data)
  variables <- raw_variables(sources, frame, data, environment(terms))
  for (name in c("weights", "freq_weights")) {
    frame[[paste0("(", name, ")")]] <- read_weights(given[[name]], name, data, n)
  }
  frame[["(row)"]] <- seq_len(n)
  if (!is.null(given[["subset"]])) frame <- frame[given[["subset"]], , drop = FALSE]
  frame <- drop_rows(frame, na.action)
  kept <- frame[["(row)"]]
  frame[["(row)"]] <- NULL
  every_row <- identical(kept, seq_len(n))
  take <- function(x) if (every_row) x else x[kept]
  frame[] <- Map(drop_levels, frame, names(frame))
  attr(frame, "terms") <- terms
  # A variable that is a column of the frame as it stands shares that column's memory.
  variables <- list2DF(Map(function(x, name) {
    if (identical(sources[[name]], name) && !is.factor(x)) frame[[name]] else take(x)
  }, variables, names(variables)))
  rows <- list(
    terms = terms, model = frame, variables = variables, sources = sources,
    prototypes = variables[0, , drop = FALSE],
    weights = frame[["(weights)"]], freq_weights = frame[["(freq_weights)"]],
    na.action = attr(frame, "na.action"), n_missing = attr(frame, "n_missing")
  )
  c(rows, learn_coding(frame[names(sources)], terms, contrasts), list(
    groups = lapply(read_groups(given[["cluster"]], data, n), take),
    validation = take(per_row(given[["validation"]], "validation", data, n))
  ))
}

check_terms <- function(terms) {
  if (!is.null(attr(terms, "offset"))) {
    fail("a single-index model has no offset, since the link fixes no scale: make it a predictor")
  }
  if (!length(attr(terms, "term.labels"))) fail("the formula has no predictors")
  if (any(attr(terms, "factors")[1, ] > 0)) fail("the response is also among the predictors")
  terms
}

# New data is coded with the fit's own levels and contrasts. These calls are then redundant, and
# would fail on rows that lack a level.
without_recoding <- function(expression) {
  recodes <- is.call(expression) && deparse1(expression[[1]]) %in% c("relevel", "C") &&
    !nzchar(names(expression)[2] %||% "")
  if (recodes) without_recoding(expression[[2]]) else expression
}

per_row <- function(values, argument, data, n) {
  if (is.character(values) && length(values) == 1) {
    values <- data[[values]] %||% fail(argument, " names '", values, "', which is not in the data")
  }
  if (!is.null(values) && (!is.atomic(values) || length(values) != n)) {
    fail(argument, " has ", length(values), " values for ", n, " rows")
  }
  values
}

read_weights <- function(values, argument, data, n) {
  values <- per_row(values, argument, data, n)
  if (is.null(values)) {
    return(NULL)
  }
  if (!is.numeric(values) && !is.logical(values)) fail(argument, " must be numeric")
  if (all(values == 0, na.rm = TRUE)) fail(argument, " are all zero")
  as.double(values)
}

read_groups <- function(cluster, data, n) {
  if (inherits(cluster, "formula")) {
    frame <- stats::model.frame(cluster, data, na.action = NULL)
    # ~ firm + year is two ways of clustering, and ~ firm:year is one.
    cluster <- lapply(asplit(attr(attr(frame, "terms"), "factors") > 0, 2), function(used) {
      if (sum(used) == 1) frame[[which(used)]] else interaction(frame[which(used)], drop = TRUE)
    })
  }
  if (is.matrix(cluster)) cluster <- as.data.frame(cluster)
  ways <- if (is.list(cluster) || length(cluster) <= 2) as.list(cluster) else list(cluster)
  if (length(ways) > 2) fail("cluster can have at most two variables")
  lapply(unname(ways), per_row, "cluster", data, n)
}

# A row of zero weight is dropped like an incomplete one, so that it lends no level to a factor
# and other packages can line their own per-row values up by the na.action attribute.
drop_rows <- function(frame, na.action) {
  weights <- frame[intersect(c("(weights)", "(freq_weights)"), names(frame))]
  zero <- Reduce(`|`, lapply(weights, `%in%`, 0), FALSE)
  if (!any(zero) && !anyNA(frame, recursive = TRUE)) {
    return(structure(frame, n_missing = 0))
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
  columns <- lapply(frame, function(x) if (is.matrix(x)) x[rows, , drop = FALSE] else x[rows])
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

# For each column of the model frame that a term uses, the data's variables that it is made from.
# One that cannot be traced to plain vectors, such as d$x or a matrix, has NULL, and counts as a
# variable itself.
variable_sources <- function(terms, frame, data) {
  used <- which(rowSums(attr(terms, "factors")) > 0)
  sources <- lapply(as.list(attr(terms, "variables"))[used + 1], function(expression) {
    names <- all.vars(expression)
    values <- lapply(names, look_up, data, environment(terms))
    by_row <- vapply(values, NROW, 0) == nrow(frame)
    vectors <- vapply(values, function(x) is.atomic(x) && is.null(dim(x)), NA)
    extracts <- any(c("$", "@", "[[", "[") %in% all.names(expression))
    if (any(by_row) && all(vectors[by_row]) && !extracts) names[by_row]
  })
  names(sources) <- names(frame)[used]
  untraced <- stats::setNames(nm = names(Filter(is.null, sources)))
  parts <- lapply(untraced, function(name) names(split_columns(frame[0, name, drop = FALSE])))
  structure(sources, parts = parts)
}

look_up <- function(name, data, env) {
  if (is.environment(data)) get0(name, data) else data[[name]] %||% get0(name, env)
}

raw_variables <- function(sources, frame, data, env) {
  traced <- unique(unlist(sources))
  untraced <- names(Filter(is.null, sources))
  c(
    stats::setNames(lapply(traced, look_up, data, env), traced),
    do.call(c, lapply(untraced, function(name) split_columns(frame[name])))
  )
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

# The levels and contrasts of the factors, once the engine has agreed to a matrix of that size.
learn_coding <- function(frame, terms, contrasts) {
  is_text <- vapply(frame, is.character, NA)
  # Sorting in the user's locale is slow, so it waits until the text is known not to be an id.
  xlevels <- lapply(Filter(function(x) is.factor(x) || is.character(x), frame), function(x) {
    levels(x) %||% unique(x[!is.na(x)])
  })
  widths <- vapply(frame, NCOL, 0)
  widths[names(xlevels)] <- lengths(xlevels)
  factors <- attr(restrict_terms(terms), "factors")
  engine(
    "screen", rows = as.double(nrow(frame)),
    width = sum(apply(factors > 0, 2, function(used) prod(widths[used]))),
    texts = lapply(names(frame)[is_text], function(name) {
      list(name = enc2utf8(name), levels = texts(xlevels[[name]]))
    })
  )
  xlevels[names(frame)[is_text]] <- lapply(xlevels[names(frame)[is_text]], sort)
  coded <- names(frame)[names(frame) %in% names(xlevels) | vapply(frame, is.logical, NA)]
  if (length(unknown <- setdiff(names(contrasts), coded))) {
    fail("contrasts names '", unknown[1], "', which is not a factor in the formula")
  }
  chosen <- lapply(stats::setNames(nm = coded), function(name) {
    choose_contrasts(frame[[name]], xlevels[[name]] %||% c("FALSE", "TRUE"), contrasts[[name]])
  })
  list(xlevels = xlevels, contrasts = chosen)
}

choose_contrasts <- function(x, levels, given) {
  if (length(levels) == 1) {
    # R refuses to code one level. As a column of zeros it is reported as aliased.
    return(matrix(0, 1, 1, dimnames = list(levels, levels)))
  }
  if (is.null(given)) {
    return(attr(x, "contrasts") %||% unname(getOption("contrasts")[[1 + is.ordered(x)]]))
  }
  x <- factor(levels, levels, exclude = NULL)
  stats::contrasts(x, if (is.matrix(given)) ncol(given)) <- given
  attr(x, "contrasts")
}
