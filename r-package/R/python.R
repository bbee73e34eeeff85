# What simstat/r/convert.py and simstat/bridge/formula.py call when Python is in charge.

fit_for_python <- function(fit) {
  answer({
    message <- held(fit, rows = TRUE)
    if (is.null(message$rows) && !isTRUE(fit$python_formula)) {
      message$inputs <- texts(names(fit$prototypes))
      message$others <- texts(other_inputs(fit))
      message$model_matrix <- matrix_callback(fit)
    }
    message
  })
}

# `callback` is the one that matrix_callback() gave Python, if the formula came from R.
fit_from_python <- function(message, callback) {
  message <- unpack(message)
  sent <- message[["rows"]]
  variables <- if (is.null(sent)) {
    list2DF(stats::setNames(rep(list(numeric()), length(message$inputs)), message$inputs))
  } else {
    read_frame(sent$frame)
  }
  rows <- if (is.null(callback)) {
    plain_recipe(message$response, variables)
  } else {
    environment(callback)$recipe
  }
  rows$python_formula <- message$python_formula
  if (!is.null(sent)) {
    labels <- make.unique(sent$labels)
    rows$variables <- list2DF(conform_variables(rows, as.list(variables), own = TRUE))
    frame <- evaluate_frame(rows, rows$variables)
    row.names(frame) <- labels[sent$kept + 1]
    response <- stats::setNames(list(read_column(sent$y)), message$response)
    rows$na.action <- dropped_rows(setdiff(seq_along(labels), sent$kept + 1), labels)
    rows$model <- structure(
      c(response, frame), class = "data.frame", row.names = row.names(frame), terms = rows$terms
    )
    rows <- c(rows, sent[c("weights", "freq_weights", "n_missing")])
  }
  new_simfit(with_kept(message$fit), rows, NULL)
}

# The recipe for the sum of the variables. It is built from symbols, so no name is ever parsed.
plain_recipe <- function(response, variables) {
  formula <- stats::as.formula(call("~", as.name(response), quote(.)), globalenv())
  empty <- variables[0, , drop = FALSE]
  data <- list2DF(c(stats::setNames(list(numeric()), response), empty))
  list(
    terms = attr(stats::model.frame(formula, data), "terms"), xlevels = list(), contrasts = list(),
    sources = as.list(stats::setNames(nm = names(empty))), prototypes = empty,
    assign = seq_along(empty), scope = new.env(parent = globalenv())
  )
}
