# Absorbed fixed effects: each is one column of level codes, however many levels it has.
#
# A recipe's `absorbed` has, for each effect, the `steps` that number every level that the data had,
# and each level's code in the design. That is NA if none of its rows was kept, as for a singleton.

# Ids are matched as text or as numbers, whatever their class.
id_keys <- function(x, as_text = is_text(x)) {
  if (as_text) as.character(x) else as.double(plain_column(x))
}

# One step for each of the crossed `columns`: its values, and their pairs with the steps before.
learn_steps <- function(columns) {
  steps <- list()
  position <- 1
  for (x in columns) {
    values <- if (is.factor(x)) levels(x) else sort(unique(id_keys(x)), method = "radix")
    pairs <- paired(position, x, values)
    cells <- sort(unique(pairs))
    position <- match(pairs, cells)
    steps <- c(steps, list(list(values = values, cells = cells)))
  }
  steps
}

paired <- function(position, x, values) {
  own <- if (is.factor(x)) {
    level_codes(x, values)
  } else {
    match(id_keys(x, is.character(values)), values)
  }
  (position - 1) * length(values) + own
}

# Each row's position among the sorted levels, or NA.
level_positions <- function(steps, columns) {
  position <- 1
  for (j in seq_along(steps)) {
    position <- match(paired(position, columns[[j]], steps[[j]]$values), steps[[j]]$cells)
  }
  position
}

# `seen` is the model frame with the rows that were left out, and `kept` is without them.
learn_absorbed <- function(terms, seen, kept) {
  lapply(roles_of(terms)$absorbed, function(columns) {
    steps <- learn_steps(seen[columns])
    used <- tabulate(level_positions(steps, kept[columns]), length(steps[[length(steps)]]$cells))
    list(steps = steps, codes = replace(cumsum(used > 0) - 1, used == 0, NA))
  })
}

# The design's columns for the effects called `names`.
absorbed_codes <- function(recipe, frame, names) {
  columns <- lapply(names, function(name) {
    effect <- recipe[["absorbed"]][[name]]
    crossed <- frame[roles_of(recipe$terms)$absorbed[[name]]]
    position <- level_positions(effect$steps, crossed)
    if (anyNA(position) && any(unseen <- is.na(position) & complete_rows(frame))) {
      level <- vapply(crossed, function(x) as.character(x[which(unseen)[1]]), "")
      refuse_level(name, paste(level, collapse = ":"))
    }
    effect$codes[position]
  })
  matrix(unlist(columns), nrow(frame), length(names), dimnames = list(NULL, names))
}

complete_rows <- function(frame) stats::complete.cases(lapply(frame, plain_column))

# For the engine: each crossed column's value at each code. `codes` is the design's column.
absorbed_levels <- function(columns, codes) {
  examples <- match(seq(0, max(codes)), codes)
  lapply(unname(columns), function(x) {
    x <- x[examples]
    if (is.numeric(x) && !is.object(x)) doubles(x) else texts(x)
  })
}

# The model frame without the rows of which the fixed effects leave nothing to learn, and the
# `family` that "auto" stood for while they were still there. `labels` are those of all the rows.
drop_idle <- function(frame, terms, family, labels, padded) {
  for (name in absorbed_columns(terms)) check_ids(frame[[name]], name)
  ways <- lapply(unname(roles_of(terms)$absorbed), function(columns) {
    doubles(level_positions(learn_steps(frame[columns]), frame[columns]))
  })
  found <- engine(
    "idle_rows", response = response_message(frame, family), ways = ways,
    names = texts(names(roles_of(terms)$absorbed)),
    freq_weights = doubles(frame[["(freq_weights)"]])
  )
  kept <- which(found$kept == 1)
  earlier <- attr(frame, "na.action")
  dropped <- setdiff(seq_along(labels), setdiff(seq_along(labels), earlier)[kept])
  list(
    frame = structure(take_rows(frame, kept),
      na.action = dropped_rows(dropped, labels, padded || inherits(earlier, "exclude")),
      n_missing = attr(frame, "n_missing")
    ),
    family = found$family, counts = found[c("n_singletons", "n_uninformative")]
  )
}
