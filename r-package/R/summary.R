#' Summarise a single-index fit
#'
#' Reports the index, each predictor's monotonicity direction, and the link, with the reason for
#' any standard error that is withheld.
#'
#' @inheritParams predict.simfit
#' @returns A list with the `coefficients` matrix, the `directions` (see
#'   [monotonicity_directions()]), the `link` at five quantiles of the index, `r.squared`, and
#'   `tests`: that no predictor matters, that the link is linear (or logit), and of the
#'   specification.
#' @examplesIf has_engine()
#' summary(simfit(Ozone ~ Solar.R + Wind + Temp, data = airquality))
#' @export
summary.simfit <- function(object, level = 0.95, ...) {
  check_dots("summary", ...)
  found <- engine("summary", fit = held(object, rows = TRUE), alpha = alpha_of(level))
  warn_withheld(c(withheld_reasons(object), found$why))
  coefficients <- coefficient_matrix(object, found$coefficients)
  parts <- list(
    call = object$call, coefficients = coefficients, directions = new_directions(found$directions),
    link = data.frame(found$link, row.names = found$quantiles), tests = list2DF(found$tests),
    r.squared = found$rsquared, tables = name_tables(found$tables)
  )
  structure(parts, class = "summary.simfit")
}

# The engine's statistics and p-values, laid out as printCoefmat() takes them.
coefficient_matrix <- function(object, table) {
  z <- if (is.finite(object$df.residual)) "t" else "z"
  coefficients <- cbind(object$coefficients, table$std.error, table$statistic, table$p.value)
  colnames(coefficients) <- c("Estimate", "Std. Error", paste(z, "value"), sprintf("Pr(>|%s|)", z))
  coefficients
}

# Each table is named by its title, less any remark in brackets.
name_tables <- function(tables) {
  stats::setNames(tables, sub(" [(].*", "", vapply(tables, `[[`, "", "title")))
}

#' @export
print.summary.simfit <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(x$call)
  tables <- name_tables(x$tables)
  for (j in seq_along(tables)) {
    if (names(tables)[j] == "Index") {
      print_index(tables[[j]], x$coefficients, digits = digits, ...)
    } else {
      print_table(tables[[j]])
    }
  }
  invisible(x)
}

print_index <- function(table, coefficients, na.print = "NA", ...) {
  # The engine lists only the largest coefficients of a very wide fit.
  shown <- vapply(table$cells, `[[`, "", 1)
  cat("\n", table$title, ":\n", sep = "")
  stats::printCoefmat(coefficients[shown, , drop = FALSE], na.print = na.print, ...)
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

print_notes <- function(notes) writeLines(strwrap(notes, getOption("width"), exdent = 2))

#' Wald tests on the index
#'
#' `anova()` tests each term, and so all the levels of a factor together. `wald_test()` tests
#' linear restrictions jointly, and refuses those that the normalisation makes untestable.
#'
#' @param object A fit from [simfit()].
#' @param hypothesis Restrictions such as `"educ = 2 * exper"`, which are never evaluated as R
#'   code; or a matrix with a column for each coefficient, in order or by name.
#' @param rhs The values of the restrictions in a matrix; zero by default.
#' @param ... Not used: compare nested models by testing the larger one's terms.
#' @returns An `anova` table, whose heading explains any `NA`; or an `htest`.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + Wind + Temp + factor(Month), data = airquality)
#' anova(fit)
#' wald_test(fit, "Wind = -2 * Temp")
#' @export
wald_test <- function(object, hypothesis, rhs = NULL) {
  if (is.character(hypothesis)) {
    if (!is.null(rhs)) fail("rhs goes with a matrix; write the values into the text instead")
    label <- toString(hypothesis)
    hypothesis <- texts(hypothesis)
  } else {
    label <- "linear restrictions"
    names <- names(object$coefficients)
    hypothesis <- doubles(by_coefficient(rbind(hypothesis), names, "hypothesis"))
    if (!length(rhs) %in% c(0, 1, nrow(hypothesis))) {
      fail("rhs has ", length(rhs), " values for ", nrow(hypothesis), " restrictions")
    }
    rhs <- doubles(rep_len(rhs %||% 0, nrow(hypothesis)))
  }
  found <- engine("wald_test", fit = held(object), hypothesis = hypothesis, rhs = rhs)
  clustered <- length(found$df) == 2
  test <- list(
    statistic = stats::setNames(found$statistic, if (clustered) "F" else "Chisq"),
    parameter = stats::setNames(found$df, if (clustered) c("num df", "denom df") else "df"),
    p.value = found$p, method = "Wald test", data.name = label
  )
  structure(test, class = "htest")
}

#' @rdname wald_test
#' @importFrom stats anova
#' @export
anova.simfit <- function(object, ...) {
  if (...length() > sum(nzchar(...names()))) {
    fail("anova() takes one fit; use wald_test() on the larger of nested models")
  }
  check_dots("anova", ...)
  warn_coefficients(object)
  found <- engine("term_tests", fit = held(object))
  table <- data.frame(found[c("df_constraint", "statistic", "pvalue")], row.names = found$term)
  statistic <- if (is.null(found[["df_denom"]])) "Chisq" else "F"
  names(table) <- c("Df", statistic, sprintf("Pr(>%s)", statistic))
  heading <- c("Wald tests of the terms of the index", setdiff(found$reason, ""), "")
  structure(table, heading = heading, class = c("anova", "data.frame"))
}
