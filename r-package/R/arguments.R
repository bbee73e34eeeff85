# Arguments and options. Each is honoured, or is refused by name.

COVARIANCE_ARGUMENTS <- c("vcov", "vcov.", "cov_type", "cov_kwds", "cluster", "robust", "se.type")
DATE_CLASSES <- c("Date", "POSIXt", "yearmon", "yearqtr")
# Other models' methods take these, and give another answer for them.
DECISIVE <- c(
  COVARIANCE_ARGUMENTS, "type", "type.predict", "type.residuals", "exponentiate", "newdata", "data",
  "subset", "weights", "dispersion", "scale", "terms", "pred.var", "test"
)

# Refuses the `...` of a method. Packages hand every model the same arguments, and pass on their
# own users', so from a package only the `.decisive` ones are refused, and those only if set.
check_dots <- function(.generic, ..., .decisive = DECISIVE, .caller = parent.frame(2)) {
  if (!...length()) {
    return(invisible())
  }
  names <- ...names() %||% character(...length())
  home <- topenv(.caller, NULL)
  if (isNamespace(home) && !environmentName(home) %in% c("base", "simstat", "purrr")) {
    set <- Filter(function(j) !is.null(...elt(j)), which(names %in% .decisive))
    names <- names[set]
  }
  if (length(names)) refuse_argument(.generic, names[1], " for this model")
}

refuse_argument <- function(generic, name, ...) {
  what <- if (nzchar(name)) paste0("no argument '", name, "'") else "no more unnamed arguments"
  covariance <- name %in% COVARIANCE_ARGUMENTS
  fail(
    generic, "() takes ", what, ..., if (covariance) "; set cov_type or cluster when fitting",
    class = c("simstat_type_error", "simstat_value_error")
  )
}

# The names are checked before the values are evaluated, which may need the data.
check_options <- function(generic, known, names, count) {
  if (sum(nzchar(names)) < count) fail("the options in ... must be named")
  if (anyDuplicated(names)) fail(names[anyDuplicated(names)], " is given more than once")
  if (length(unknown <- setdiff(names, known))) {
    refuse_argument(generic, unknown[1], " (its options are ", toString(known), ")")
  }
}

# As match.arg(), with the argument's name in the error.
one_of <- function(value, choices) {
  if (is.null(value) || identical(value, choices)) {
    return(choices[1])
  }
  found <- if (is.character(value) && length(value) == 1) choices[pmatch(value, choices)] else NA
  if (is.na(found)) {
    fail(
      deparse1(substitute(value)), " = ", deparse(value, nlines = 1), " is not available for this ",
      "fit; use ", paste0("\"", choices, "\"", collapse = " or ")
    )
  }
  found
}

flag <- function(value) {
  if (length(value) != 1 || is_text(value) || !value %in% c(FALSE, TRUE)) {
    fail(deparse1(substitute(value)), " must be TRUE or FALSE")
  }
  as.logical(value)
}

# The options as the engine means them.
read_options <- function(options, rows, data) {
  if (length(rows$groups)) options$cov_type <- options[["cov_type"]] %||% "cluster"
  if (is.character(rule <- options[["normalize"]]) && length(rule) == 1) {
    options$normalize <- as_coefficient(rule, rows$column_names)
  }
  if (!is.null(start <- unlist(options[["start"]]))) options$start <- read_start(start, rows)
  if (is.list(options[["cv"]])) options$cv <- lapply(unname(options$cv), read_split, rows$chosen)
  kind <- tolower(options[["cov_type"]] %||% "")[1]
  check_covariance(kind, options, rows, data)
  if (kind == "bootstrap" && is.null(options[["cov_kwds"]][["seed"]])) {
    options$cov_kwds$seed <- sample.int(.Machine$integer.max, 1)
  }
  options
}

# A start has a value for each column of the index, with a slope for each curve. coef() has no
# curves and has the terms outside the link, which need no start, and may be given as it is.
read_start <- function(start, rows) {
  index <- columns_of(rows, "index", "curve")
  names <- columns_of(rows, "index", "outside")
  if (!is.null(names(start))) {
    names <- union(index, names)
  } else if (length(start) != length(names) && length(start) == length(index)) {
    names <- index
  }
  start <- by_coefficient(rbind(start), names, "start")[match(index, names)]
  # coef() gives NA for an aliased column.
  replace(start, is.na(start), 0)
}

# R puts backticks around a name such as `1st Flr`, and users may leave them out.
as_coefficient <- function(given, names) {
  quoted <- paste0("`", given, "`")
  ifelse(quoted %in% names, quoted, given)
}

# A matrix with a column for each coefficient. If its columns have names, those left out are zero.
by_coefficient <- function(x, names, argument) {
  if (!is.numeric(x)) fail(argument, " must be numbers")
  if (is.null(colnames(x))) {
    if (ncol(x) != length(names)) {
      fail(argument, " has ", ncol(x), " values for ", length(names), " coefficients")
    }
    return(x)
  }
  places <- match(as_coefficient(colnames(x), names), make.unique(names))
  if (any(wrong <- is.na(places) | duplicated(places))) {
    fail(argument, " names '", colnames(x)[wrong][1], "', which is repeated or not a coefficient")
  }
  full <- matrix(0, nrow(x), length(names))
  full[, places] <- x
  full
}

# R counts the data's rows from one, and the engine counts those of the subset from zero.
read_split <- function(split, chosen) {
  numbers <- is.list(split) && length(split) == 2 && all(vapply(split, is.numeric, NA))
  if (!numbers || !isTRUE(all(unlist(split) >= 1))) {
    fail("each split in cv must be a list of training and of test row numbers, counted from 1")
  }
  if (setequal(names(split), c("train", "test"))) split <- split[c("train", "test")]
  lapply(unname(split), function(part) which(chosen %in% part) - 1)
}

check_covariance <- function(kind, options, rows, data) {
  if (length(rows$groups) && !kind %in% c("cluster", "bootstrap")) {
    fail("cluster needs cov_type = \"cluster\" or \"bootstrap\", not \"", options$cov_type, "\"")
  }
  if (kind == "cluster" && !length(rows$groups)) {
    fail("cov_type = \"cluster\" needs the clusters, such as cluster = ~firm")
  }
  if (kind == "hac") {
    if (is.null(options[["cov_kwds"]][["maxlags"]])) {
      fail("cov_type = \"HAC\" needs the lags, such as cov_kwds = list(maxlags = 4)")
    }
    check_time_order(rows, data)
  }
}

# A data frame has no time index. Dates that differ in every row stand for one.
check_time_order <- function(rows, data) {
  kept <- rows$chosen[setdiff(seq_along(rows$chosen), rows$na.action)]
  dates <- if (is.list(data)) Filter(function(x) inherits(x, DATE_CLASSES), as.list(data))
  clocks <- lapply(dates, function(x) xtfrm(x[kept]))
  labels <- attr(rows$model, "row.names")
  if (is.character(labels) && all(grepl("^[0-9]{4}-[0-9]{2}(-|$)", labels))) {
    # Dates written year first sort as text does.
    clocks$row.names <- match(labels, sort(labels, method = "radix"))
  }
  clocks <- Filter(function(x) !anyNA(x) && !anyDuplicated(x), clocks)
  # Backwards will do, since lags and leads have the same weights.
  shuffled <- vapply(clocks, function(x) is.unsorted(x) && is.unsorted(-x), NA)
  if (length(clocks) && all(shuffled)) {
    fail(
      "cov_type = \"HAC\" needs the rows in time order, but '", names(clocks)[1], "' is not: ",
      "sort the data, or leave that out if it is not the rows' time"
    )
  }
}
