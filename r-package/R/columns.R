# One column as users hold it: its declared missing values, and its type, levels and units.

TIME_CLASSES <- c("Date", "POSIXt", "difftime")
# From here up a double cannot tell neighbouring whole numbers apart.
EXACT_LIMIT <- 2^53
# These classes' methods come with their package, which a column read from a file does not load.
COLUMN_PACKAGES <- c(integer64 = "bit64", haven_labelled = "haven")

load_methods <- function(columns) {
  classes <- unlist(lapply(columns, oldClass))
  for (package in COLUMN_PACKAGES[names(COLUMN_PACKAGES) %in% classes]) loadNamespace(package)
}

is_text <- function(x) is.factor(x) || is.character(x)

is_long <- function(x) inherits(x, "integer64") && any(abs(x) >= EXACT_LIMIT, na.rm = TRUE)

# Saved fits call this function, plain_column() and with_levels() by name.
blank_missing <- function(x) {
  if (inherits(x, "haven_labelled_spss")) x[is.na(x)] <- NA
  x
}

# The column in one of base R's types, with NA for whatever it declares missing.
plain_column <- function(x) {
  if (inherits(x, "haven_labelled")) {
    return(as.vector(unclass(blank_missing(x))))
  }
  if (inherits(x, "integer64")) {
    # bit64 warns of the last digits, which do not matter in a measurement.
    return(suppressWarnings(as.double(x)))
  }
  if (inherits(x, "POSIXlt")) as.POSIXct(x) else x
}

# `x` as a factor with the prototype's levels. Other levels are an error, or are put last.
with_levels <- function(x, prototype, name, strict = TRUE) {
  levels <- levels(prototype)
  codes <- level_codes(x, levels)
  unseen <- which(is.na(codes) & !is.na(x))
  if (length(unseen)) {
    if (strict) refuse_level(name, x[unseen[1]])
    levels <- c(levels, unique(as.character(x[unseen])))
    codes <- level_codes(x, levels)
  }
  structure(codes, levels = levels, class = class(prototype))
}

level_codes <- function(x, levels) {
  if (!is.factor(x)) {
    return(match(as.character(x), levels))
  }
  codes <- match(levels(x), levels)[x]
  if (anyNA(levels)) codes[is.na(x)] <- match(NA, levels)
  codes
}

refuse_level <- function(name, level) {
  fail("column '", name, "' has the level '", as.character(level), "', which the fit never saw")
}

# New values of a variable, in the type, levels and units that it had in the fit. `coded` says
# that it enters only through factors, and `bare` that it enters only as it stands.
conform <- function(x, prototype, name, coded, bare) {
  if (is.logical(x) && all(is.na(x))) {
    return(prototype[rep(NA_integer_, length(x))])
  }
  if (is.factor(prototype)) {
    return(with_levels(like_levels(x, prototype), prototype, name, strict = !bare))
  }
  if (is.character(prototype)) {
    labelled <- inherits(prototype, "haven_labelled")
    return(if (labelled) with_labels(x, prototype) else as.character(blank_missing(x)))
  }
  if (coded && is_text(x)) x <- read_levels(as.character(x), prototype, name)
  if (inherits(prototype, TIME_CLASSES) || inherits(x, TIME_CLASSES)) {
    return(conform_time(x, prototype, name))
  }
  if (is_text(x)) fail("column '", name, "' must hold real numbers, but holds text")
  conform_numbers(x, prototype)
}

# as.character() writes the double 100000 as "1e+05", and the integer in full.
like_levels <- function(x, prototype) {
  if (!inherits(x, "integer64")) x <- plain_column(x)
  if (!is.double(x) || is.object(x)) {
    return(x)
  }
  known <- match(x, suppressWarnings(as.double(levels(prototype))), incomparables = NA)
  ifelse(is.na(known), as.character(x), levels(prototype)[known])
}

# The values behind the levels of factor(k), which other packages hand back as a factor.
read_levels <- function(text, prototype, name) {
  read <- if (is.logical(prototype)) as.logical else as.double
  if (inherits(prototype, "integer64")) read <- bit64::as.integer64
  if (inherits(prototype, "Date")) read <- function(text) as.Date(text, "%Y-%m-%d")
  values <- suppressWarnings(read(text))
  if (any(unread <- is.na(values) & !is.na(text))) refuse_level(name, text[unread][1])
  values
}

conform_numbers <- function(x, prototype) {
  if (inherits(prototype, "haven_labelled")) {
    return(with_labels(x, prototype))
  }
  if (inherits(prototype, "units")) {
    return(`units<-`(x, units(prototype)))
  }
  if (inherits(prototype, "integer64") && inherits(x, "integer64")) {
    return(x)
  }
  x <- plain_column(x)
  if (is.object(x) || !(is.numeric(x) || is.logical(x))) {
    return(x)
  }
  whole <- function(limit) all(x == round(x) & abs(x) <= limit, na.rm = TRUE)
  if (inherits(prototype, "integer64") && whole(EXACT_LIMIT)) {
    return(bit64::as.integer64(x))
  }
  fits <- switch(typeof(prototype),
    logical = all(x %in% c(0, 1, NA)), integer = whole(.Machine$integer.max), FALSE
  )
  storage.mode(x) <- if (fits) typeof(prototype) else "double"
  x
}

with_labels <- function(x, prototype) {
  if (inherits(x, "haven_labelled")) {
    return(x)
  }
  x <- if (is.character(prototype)) as.character(x) else as.double(plain_column(x))
  attributes(x) <- attributes(prototype)
  class(x)[class(x) == "integer"] <- "double"
  x
}

conform_time <- function(x, prototype, name) {
  moments <- c("Date", "POSIXt")
  if (inherits(prototype, "difftime") && inherits(x, "difftime")) {
    return(with_type(as.double(x, units = units(prototype)), prototype))
  }
  if (!inherits(prototype, moments) || !inherits(x, moments)) {
    fail(
      "column '", name, "' holds ", class(x)[1], " values, but held ", class(prototype)[1],
      " values in the fit: convert it"
    )
  }
  if (inherits(prototype, "Date")) {
    # A time falls on the day that its own zone's calendar shows.
    return(if (inherits(x, "Date")) x else as.Date(as.POSIXlt(x)))
  }
  zone <- attr(prototype, "tzone")[1] %||% ""
  if (inherits(x, "Date") || NO_ZONE %in% c(zone, attr(x, "tzone"))) {
    # Where either has no zone, the time is the one on the clock.
    x <- as.POSIXct(format(x, "%Y-%m-%d %H:%M:%OS6"), zone, "%Y-%m-%d %H:%M:%OS")
  }
  .POSIXct(as.double(as.POSIXct(x)), zone)
}

with_type <- function(numbers, prototype) {
  attributes(numbers) <- attributes(prototype)
  numbers
}

# The engine holds a fit's times as numbers in their own units, and its levels as text.
restore_type <- function(x, prototype) {
  if (is.factor(prototype)) {
    levels <- levels(prototype)
    codes <- level_codes(x, level_text(levels))
    return(structure(codes, levels = levels, class = class(prototype)))
  }
  if (is.numeric(x) && inherits(prototype, c(TIME_CLASSES, "units", "yearmon", "yearqtr"))) {
    x <- with_type(x, prototype)
    # data.table's dates are integers, and would round a small step away.
    class(x) <- setdiff(class(x), "IDate")
  }
  x
}

# A column of no rows, with the attributes that say what its values mean and no others.
prototype_of <- function(x) {
  x <- x[0]
  meaning <- c("class", "levels", "tzone", "units", "labels", "na_values", "na_range")
  attributes(x) <- attributes(x)[intersect(names(attributes(x)), meaning)]
  x
}

# Cluster ids as a factor or as small numbers, so that no two merge on their way to the engine.
cluster_ids <- function(x) {
  if (inherits(x, "integer64")) {
    return(as.double(bit64::rank.integer64(x)))
  }
  check_ids(x, "cluster")
  plain_column(x)
}

# Refuses ids that may have been merged, or split by stray spaces.
check_ids <- function(x, name) {
  check_spelling(x, name, identifiers = TRUE)
  x <- plain_column(x)
  if (is.double(x) && any(abs(unclass(x)) >= EXACT_LIMIT, na.rm = TRUE)) {
    fail(
      name, " has ids too long for a double, which may have merged some of them: ",
      "read them as text or as bit64's integer64"
    )
  }
}

check_spelling <- function(x, name, identifiers = FALSE) {
  if (is.character(x)) {
    levels <- texts(unique(x[!is.na(x)]))
    engine("spelling", levels = levels, name = enc2utf8(name), identifiers = identifiers)
  }
}

# One id for each combination. interaction() would merge "1.1" and "1" with "1" and "1.1".
crossed_ids <- function(columns) {
  ranks <- function(x) match(x, sort(unique(x), method = "radix"))
  cross <- function(first, second) ranks(first + (second - 1) * max(first, na.rm = TRUE))
  Reduce(cross, lapply(columns, function(x) ranks(cluster_ids(x))))
}
