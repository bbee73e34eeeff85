#' Summarise a single-index fit
#'
#' Reports the index, each predictor's monotonicity direction, the link and the average effects,
#' with the reason for any standard error that is withheld. A factor with more than twelve columns
#' is shown by its joint test, unless `keep` is given.
#'
#' @inheritParams predict.simfit
#' @param keep,drop The rows to print, and those to leave out. Each is the name of a coefficient,
#'   a term or a variable, or else a Perl-style regular expression: `keep = ".*"` prints them all.
#' @param sections The tables to print, in order. By default they are `"fit"`, `"index"`,
#'   `"outside"`, `"curves"`, `"absorbed"`, `"first_stage"`, `"directions"`, `"link"` and
#'   `"effects"`, less any for terms that the model does not have.
#' @returns A list with the whole `coefficients` matrix; the `directions` (see
#'   [monotonicity_directions()]) if their section is printed; the `link` at five quantiles of the
#'   index; data frames of the `curves` and of the `first_stage`; `r.squared`; and `tests`: that no
#'   predictor matters, that the link is the GLM's, of the specification, and of exogeneity.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + Wind + Temp + factor(Month), data = airquality)
#' summary(fit)
#' summary(fit, drop = "Month", sections = "index")
#' @export
summary.simfit <- function(object, level = 0.95, keep = NULL, drop = NULL, sections = NULL, ...) {
  check_dots("summary", ...)
  found <- engine(
    "summary", fit = held(object, rows = TRUE), alpha = alpha_of(level), keep = name_list(keep),
    drop = name_list(drop), sections = name_list(sections)
  )
  warn_withheld(c(withheld_reasons(object), found$why))
  parts <- list(
    call = object$call, coefficients = coefficient_matrix(object, found$coefficients),
    directions = if (!is.null(found[["directions"]])) new_directions(found$directions),
    link = data.frame(found$link, row.names = found$quantiles), curves = list2DF(found$curves),
    first_stage = list2DF(found$first_stage), tests = list2DF(found$tests),
    r.squared = found$rsquared, tables = found$tables
  )
  parts$curves$outside <- as.logical(parts$curves$outside)
  structure(parts, class = "summary.simfit")
}

# An optional argument that lists names, for the engine.
name_list <- function(value) {
  if (!is.null(value) && (!is.character(value) || anyNA(value))) {
    fail(deparse1(substitute(value)), " must be text")
  }
  if (!is.null(value)) texts(value)
}

# The engine's statistics and p-values, laid out as printCoefmat() takes them.
coefficient_matrix <- function(object, table) {
  z <- if (is.finite(object$df.residual)) "t" else "z"
  coefficients <- cbind(object$coefficients, table$std.error, table$statistic, table$p.value)
  colnames(coefficients) <- c("Estimate", "Std. Error", paste(z, "value"), sprintf("Pr(>|%s|)", z))
  coefficients
}

#' @export
print.summary.simfit <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(x$call)
  shown <- lapply(x$tables, function(table) vapply(table$cells, `[[`, "", 1))
  plain <- vapply(shown, function(rows) all(rows %in% rownames(x$coefficients)), NA)
  estimates <- which(plain & names(x$tables) %in% c("index", "outside"))
  for (j in seq_along(x$tables)) {
    table <- x$tables[[j]]
    if (j %in% estimates) {
      print_coefficients(table, x$coefficients[shown[[j]], , drop = FALSE], digits = digits, ...)
    } else {
      print_table(table)
    }
  }
  invisible(x)
}

print_coefficients <- function(table, coefficients, na.print = "NA", ...) {
  cat("\n", table$title, ":\n", sep = "")
  stats::printCoefmat(coefficients, na.print = na.print, ...)
  print_notes(table$notes)
}

print_table <- function(table) {
  cells <- do.call(rbind, table$cells)
  cat("\n", table$title, ":\n", sep = "")
  if (is.null(table$heads)) {
    writeLines(trimws(do.call(paste, c(lapply(asplit(cells, 2), format), sep = "  ")), "right"))
  } else {
    dimnames(cells) <- list(cells[, 1], table$heads)
    print(cells[, -1, drop = FALSE], quote = FALSE, right = TRUE)
  }
  print_notes(table$notes)
}

print_notes <- function(notes) writeLines(strwrap(in_r_words(notes), getOption("width"), 0, 2))

#' What a fit misses
#'
#' Tests for a curve in each predictor that enters straight, for the product of two predictors, and
#' for a link that falls. Departures that are significant at 5% come first, by their size.
#'
#' @param object A fit from [simfit()].
#' @returns A data frame with a row for each `departure`: the `term` to add to the formula or the
#'   call; its robust score test's `statistic`, `df` and `p.value`, which is adjusted for all the
#'   rows by Holm's method; the `share` of the residual variance that it would explain; and the
#'   `reason` if there is no test.
#' @examplesIf has_engine()
#' lack_of_fit(simfit(Ozone ~ Solar.R + Wind + Temp, data = airquality))
#' @export
lack_of_fit <- function(object) {
  table <- list2DF(engine("lack_of_fit", fit = held(object, rows = TRUE)))
  table$term <- in_r_words(table$term)
  table
}
