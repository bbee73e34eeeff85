# The arguments of simfit() that can hold rows, or name some of them.
ROW_ARGUMENTS <- c("data", "subset", "weights", "freq_weights", "cluster", "validation", "groups")
# Knots, breaks and the like are shorter than this, however few the rows.
MAX_SETTINGS <- 20

#' Forget the training rows
#'
#' Makes a fit small, and fit to share. Its summary, and predictions with intervals, still work.
#'
#' @param object A fit from [simfit()].
#' @returns The fit without its rows or their names. It keeps the levels of its factors, and copies
#'   of the constants and functions that its formula names, but nothing else from where they were
#'   made. In its call, values given for the rows are replaced by `removed`. It is an error if a
#'   term cannot be evaluated without the rows, as `ecdf(x)(x)` cannot.
#' @examplesIf has_engine()
#' fit <- remove_data(simfit(Ozone ~ Wind + Temp, data = airquality))
#' predict(fit, data.frame(Wind = 10, Temp = 80), interval = "prediction")
#' @export
remove_data <- function(object) {
  fit <- held(object, rows = TRUE)
  if (!is.null(object[["model"]])) {
    object$scope <- object[["scope"]] %||% version_1_scope(object)
    if (nzchar(reason <- needs_rows(object))) fail(reason)
    if (!isTRUE(object$python_formula)) object$prototypes <- lean_prototypes(object)
    if (!is.null(object[["absorbed"]])) {
      # The level of a singleton is the id of one row.
      object$absorbed <- learn_absorbed(object$terms, object$model, object$model)
    }
  }
  object$state <- engine("remove_data", fit = fit)
  by_row <- c("fitted.values", "residuals", "index", "weights", "freq_weights", "na.action")
  object[c(by_row, "model", "variables", "instruments")] <- list(NULL)
  environment(object$terms) <- scope_of(object)
  if (!is.null(object$call)) {
    family <- object$call[["family"]]
    if (is.list(family) || is.function(family)) object$call$family <- object$response_family
    object$call <- without_values(object$call)
    object$call$formula <- as.call(as.list(stats::formula(object)))
  }
  object
}

version_1_scope <- function(object) {
  inputs <- c(unlist(object$sources), names(object$sources))
  own_scope(term_expressions(restrict_terms(object$terms)), inputs, environment(object$terms))
}

# Why the formula cannot do without the training rows, or empty text if it can.
needs_rows <- function(rows) {
  kept <- c(Filter(is.call, term_expressions(rows$terms)), as.list(rows[["scope"]], TRUE))
  sizes <- vapply(kept, longest_vector, 0)
  if (all(sizes <= max(MAX_SETTINGS, nrow(rows$model) / 2))) {
    return("")
  }
  enc2utf8(paste0(
    strtrim(names(which.max(sizes)), getOption("width")), " in the formula holds ", max(sizes),
    " values, which may be the rows: make its result a column of the data, and fit again"
  ))
}

# do.call() leaves whole data frames in a call, and a subset may name rows by their ids.
without_values <- function(call, of_rows = FALSE) {
  if (is.function(call[[1]])) call[[1]] <- quote(simfit)
  call <- as.call(as.list(call))
  for (j in seq_along(call)[-1]) {
    if (is.name(call[[j]]) || is.null(call[[j]])) next
    part <- call[[j]]
    rows <- isTRUE(names(call)[j] %in% ROW_ARGUMENTS)
    setting <- !of_rows && is.atomic(part) && length(part) == 1
    call[[j]] <- if (is.call(part) && function_name(part) != "function") {
      without_values(part, of_rows || rows)
    } else if (setting) {
      as.vector(part)
    } else {
      quote(removed)
    }
  }
  call
}
