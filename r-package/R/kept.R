# The engine's replies that travel with a fit, so that a table can be made where there is no
# Python. They are an attribute of the state that they came from, and so are replaced along with it.

with_kept <- function(reply) {
  reply$state <- structure(reply$state, kept = reply$kept)
  reply[names(reply) != "kept"]
}

# The reply to a request, if the fit has it. Fits saved by earlier versions have none.
kept_reply <- function(operation, arguments) {
  kept <- attr(arguments[["fit"]][["state"]], "kept")
  if (!is.null(kept) && operation == "coefficients" && is.null(arguments[["cov"]])) {
    kept_table(kept$coefficients, arguments$alpha)
  }
}

# `estimates` is laid out by estimates() in simstat/r/kept.py. NULL if it does not have this level.
kept_table <- function(estimates, alpha) {
  if (is.null(estimates[["low"]])) {
    none <- NA_real_ * estimates$table$estimate
    return(c(estimates$table, list(conf.low = none, conf.high = none)))
  }
  at <- match(signif(alpha, 10), signif(estimates$alphas, 10))
  if (!is.na(at)) {
    c(estimates$table, list(conf.low = estimates$low[, at], conf.high = estimates$high[, at]))
  }
}

# The fit's family, likelihood, degrees of freedom and R-squared.
fit_statistics <- function(fit) {
  attr(fit$state, "kept")$statistics %||% engine("statistics", fit = held(fit, rows = TRUE))
}

# The p-values of the tests of the link. A large fit does not keep them, since they take as long
# as the fit itself.
link_tests <- function(fit) {
  attr(fit$state, "kept")[["link_tests"]] %||% if (has_engine()) {
    engine("link_tests", fit = held(fit, rows = TRUE))
  } else {
    warn("without Python, the link's tests of a fit this large are NA; remove_data() keeps them")
    list(p.value.linear = NA_real_, p.value.specification = NA_real_)
  }
}

# A table shows a curve as texreg shows mgcv's: by its effective degrees of freedom, with the test
# that it is flat. `rows` begins with a label and an estimate, and ends with a p-value.
with_curves <- function(rows, x) {
  curves <- attr(x[["state"]], "kept")$curves
  added <- nrow(rows) + seq_along(curves$term)
  if (length(added)) {
    labels <- paste("EDF of", curves$term)
    rows[added, c(1, 2, ncol(rows))] <- list(labels, curves$df, curves$p.value)
  }
  rows
}
