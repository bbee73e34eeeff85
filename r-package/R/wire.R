# The values that cross between R and Python; simstat/bridge/wire.py is the other end. Both
# transports mangle NA, factors and bare vectors, so only scalars, arrays of doubles, raw vectors,
# text with no NA, functions and lists of these are sent.

# R's times all have a zone. This spelling of UTC marks those that had none in pandas.
NO_ZONE <- "UTC0"

doubles <- function(x) {
  if (is.null(x)) {
    return(NULL)
  }
  if (!(is.matrix(x) && is.double(x))) {
    shape <- if (is.matrix(x)) dim(x) else length(x)
    x <- as.double(x)
    dim(x) <- shape
  }
  # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
  if (anyNA(x)) x[is.na(x)] <- NaN
  x
}

# Both transports make a list of several strings, and a lone string of one.
texts <- function(x) if (length(x) > 1) level_text(x) else as.list(level_text(x))

level_text <- function(x) enc2utf8(replace(as.character(x), is.na(x), "<NA>"))

pack_option <- function(value, name) {
  if (is.list(value)) {
    return(Map(pack_option, value, names(value) %||% name))
  }
  if (is.null(value)) {
    return(NULL)
  }
  if (anyNA(value) || !(is.numeric(value) || is.character(value) || is.logical(value))) {
    fail(name, " must be numbers, text, TRUE or FALSE, and not NA")
  }
  if (is.numeric(value)) {
    return(if (length(value) == 1) as.double(value) else doubles(value))
  }
  if (is.character(value)) value <- enc2utf8(value)
  if (length(value) == 1) as.vector(value) else as.list(unname(value))
}

unpack <- function(value) {
  if (is.list(value)) {
    return(if (length(value)) lapply(value, unpack) else character())
  }
  if (length(dim(value)) == 1) dim(value) <- NULL
  if (is.double(value) && anyNA(value)) value[is.na(value)] <- NA
  value
}

# A time goes as a number in its own units, or with its type if Python is to evaluate terms on it.
write_column <- function(x, typed = FALSE) {
  if (typed && is_long(x)) {
    return(c(list(kind = "long"), write_column(as.character(x))[-1]))
  }
  x <- plain_column(x)
  if (is.character(x)) x <- factor(x)
  if (is.factor(x)) {
    kind <- if (typed && is.ordered(x)) "ordered" else "factor"
    return(list(kind = kind, values = doubles(as.integer(x)), levels = texts(levels(x))))
  }
  if (typed && inherits(x, "difftime")) {
    return(list(kind = "duration", values = doubles(as.double(x, units = "secs"))))
  }
  if (typed && inherits(x, c("Date", "POSIXct"))) {
    zone <- if (inherits(x, "POSIXct")) attr(x, "tzone")[1] %||% "" else NO_ZONE
    return(list(kind = "time", values = doubles(as.POSIXct(x)), zone = zone))
  }
  kind <- if (is.logical(x)) "logical" else "number"
  list(kind = kind, values = doubles(if (is.matrix(x)) as.vector(x) else x))
}

write_frame <- function(frame, typed = FALSE) {
  load_methods(frame)
  list(names = texts(names(frame)), columns = unname(lapply(frame, write_column, typed)))
}

read_column <- function(column) {
  values <- column$values
  switch(column$kind,
    number = values,
    logical = as.logical(values),
    time = .POSIXct(values, column$zone),
    duration = .difftime(values, "secs"),
    text = column$levels[values],
    long = bit64::as.integer64(column$levels[values]),
    factor(column$levels[values], column$levels, ordered = column$kind == "ordered")
  )
}

read_frame <- function(frame) {
  list2DF(stats::setNames(lapply(frame$columns, read_column), frame$names))
}

# What Python gets when it calls R: a value or an error's text, the same under both transports.
answer <- function(value) {
  tryCatch(list(value = value), error = function(error) {
    list(error = enc2utf8(conditionMessage(error)))
  })
}
