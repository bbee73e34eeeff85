#' Test terms, and compare nested fits
#'
#' @description
#' `anova(fit)` tests each term: all the levels of a factor together, and that a curve is flat.
#' `anova(smaller, larger)` tests what the larger fit adds, which may be straight terms, curves or
#' a learned link. `drop1()` refits without each term, on the same rows.
#'
#' The default is the larger fit's Wald test, which has its robust, clustered or bootstrap errors.
#' If the fits differ in several curves, each is tested and Bonferroni's rule combines them.
#'
#' `test = "LRT"` and `lmtest::lrtest()` give the likelihood-ratio test, which as for [stats::glm()]
#' trusts the family's variance. It is for straight terms, on independent rows without sampling
#' weights, fixed effects or instruments, and is refused for over-dispersed counts and for a
#' response that has only a quasi-likelihood. Its degrees of freedom include any that the larger
#' fit's link gains. Where the link bends it is approximate: with 400 rows, a 5% test rejected 7%
#' of the time for an S-shaped link and 10% for an exponential one, and the Wald test 4% and 3%.
#'
#' @param object A fit from [simfit()].
#' @param ... For `anova()`, further fits, each nested in the one before it or holding it.
#' @param test `"Wald"`; `"LRT"`, or `"Chisq"` for the same; for `drop1()` also `"none"`.
#' @param scope The terms to drop, as labels or a formula. By default, all that no other contains.
#' @param k The penalty for each degree of freedom in the AIC.
#' @returns An `anova` table, whose heading explains any `NA`.
#' @seealso [wald_test()], [logLik.simfit()]
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Wind + Temp + factor(Month), data = airquality)
#' anova(fit)
#' anova(update(fit, . ~ . - factor(Month)), fit)
#' drop1(fit)
#' @importFrom stats anova
#' @export
anova.simfit <- function(object, ..., test = c("Wald", "LRT", "Chisq")) {
  test <- one_of(test, c("Wald", "LRT", "Chisq"))
  others <- list(...)
  named <- nzchar(names(others) %||% character(length(others)))
  do.call(check_dots, c("anova", others[named], .caller = parent.frame()), quote = TRUE)
  if (!all(named)) {
    return(compare_fits(c(list(object), others[!named]), test))
  }
  if (test != "Wald") fail("one fit has only Wald tests; give a second fit, or use drop1()")
  warn_coefficients(object)
  found <- engine("term_tests", fit = held(object))
  table <- data.frame(found[c("df_constraint", "statistic", "pvalue")], row.names = found$term)
  statistic <- if (is.null(found[["df_denom"]])) "Chisq" else "F"
  names(table) <- c("Df", statistic, sprintf("Pr(>%s)", statistic))
  anova_table(table, "Wald tests of the terms", found$reason)
}

anova_table <- function(table, ...) {
  heading <- c(in_r_words(setdiff(c(...), "")), "")
  structure(table, heading = heading, class = c("anova", "data.frame"))
}

compare_fits <- function(fits, test) {
  if (!all(vapply(fits, inherits, NA, "simfit"))) {
    fail("only fits from simfit() can be compared; link = \"linear\" gives the ordinary GLM")
  }
  tests <- Map(compare_pair, fits[-length(fits)], fits[-1], test)
  table <- data.frame(
    "Resid. Df" = vapply(fits, function(fit) fit_statistics(fit)$df.residual, 0),
    "Resid. Dev" = vapply(fits, stats::deviance, 0), test_columns(tests), check.names = FALSE
  )
  title <- if (test == "Wald") "Wald tests of nested fits" else "Likelihood-ratio tests"
  anova_table(table, title, model_lines(fits), test_notes(tests))
}

compare_pair <- function(first, second, test) {
  engine(
    "compare", first = held(first, rows = TRUE), second = held(second, rows = TRUE),
    test = if (test == "Wald") test else "LRT"
  )
}

# The first row is that of the fit which is compared with no other.
test_columns <- function(tests) {
  column <- function(name) c(NA, vapply(tests, function(test) test[[name]] %||% NA_real_, 0))
  columns <- list(column("df"), column("statistic"), column("pvalue"))
  clustered <- !is.na(column("df_denom"))
  statistic <- if (any(clustered)) "F" else "Chisq"
  if (any(clustered)) columns[[2]][!clustered] <- NA
  stats::setNames(columns, c("Df", statistic, sprintf("Pr(>%s)", statistic)))
}

test_notes <- function(tests) {
  notes <- setdiff(vapply(tests, `[[`, "", "note"), "")
  paste0("Note: ", notes, ".", recycle0 = TRUE)
}

model_lines <- function(fits) {
  formulas <- vapply(fits, function(fit) deparse1(stats::formula(fit)), "")
  straight <- vapply(fits, function(fit) fit$link$kind == "linear", NA)
  paste0("Model ", seq_along(fits), ": ", formulas, ifelse(straight, ", straight link", ""))
}

#' @rdname anova.simfit
#' @importFrom stats drop1
#' @export
drop1.simfit <- function(object, scope, test = c("Wald", "LRT", "Chisq", "none"), k = 2, ...) {
  check_dots("drop1", ...)
  test <- one_of(test, c("Wald", "LRT", "Chisq", "none"))
  labels <- attr(object$terms, "term.labels")
  if (missing(scope)) {
    scope <- stats::drop.scope(object$terms)
  } else if (!is.character(scope)) {
    whole <- stats::reformulate(labels, quote(.))
    scope <- attr(stats::terms(stats::update.formula(whole, scope)), "term.labels")
  }
  if (length(unknown <- setdiff(scope, labels))) {
    fail("scope names '", unknown[1], "', which is not among the terms ", toString(labels))
  }
  # Without its first stage a fit estimates something else, and without an index there is none.
  roles <- roles_of(object$terms)
  index <- if (is.null(roles)) labels else labels[!roles$outside]
  fixed <- intersect(scope, c(labels[roles$endogenous], if (length(index) == 1) index))
  scope <- setdiff(scope, fixed)
  fits <- c(list(object), lapply(scope, without_terms, fit = object))
  tests <- if (test != "none") lapply(fits[-1], compare_pair, object, test)
  table <- data.frame(
    Deviance = vapply(fits, stats::deviance, 0), AIC = vapply(fits, stats::AIC, 0, k = k),
    row.names = c("<none>", scope)
  )
  if (test != "none") table <- cbind(table, test_columns(tests))
  anova_table(
    table, "Single term deletions", paste("Model:", deparse1(stats::formula(object))),
    if (test != "none") if (test == "Wald") "Wald tests" else "Likelihood-ratio tests",
    if (length(fixed)) paste("Endogenous or the whole index, and so not dropped:", toString(fixed)),
    test_notes(tests)
  )
}

without_terms <- function(fit, labels) {
  refit(fit, stats::as.formula(paste(c(". ~ .", labels), collapse = " - ")))
}

# The rows that `fit` left out stay out, even if the new formula would find them complete.
refit <- function(fit, formula) {
  if (is.null(fit$call)) fail("a fit that was made in Python cannot be refitted in R")
  labels <- row.names(training_frame(fit))
  call <- stats::update(fit, formula, evaluate = FALSE)
  source <- find_data(fit, all.vars(call$formula))
  if (isFALSE(source$unchanged)) fail("cannot refit: the data has changed since the fit")
  if (!is.null(fit$na.action)) call$subset <- source$rows %||% as.integer(labels)
  eval(call, source$env %||% environment(fit$terms))
}

# The default method would give a p-value for any two log-likelihoods.
#' @exportS3Method lmtest::lrtest
lrtest.simfit <- function(object, ..., name = NULL) {
  if (!...length()) {
    fail("lrtest() needs a second fit; glance()'s p.value tests whether any predictor matters")
  }
  following <- function(fit, change) {
    if (is.numeric(change)) change <- attr(fit$terms, "term.labels")[change]
    if (is.character(change)) {
      return(without_terms(fit, change))
    }
    if (inherits(change, "formula")) refit(fit, change) else change
  }
  fits <- Reduce(following, list(...), object, accumulate = TRUE, simplify = FALSE)
  tests <- compare_fits(fits, "LRT")
  likelihoods <- lapply(fits, stats::logLik)
  table <- data.frame(
    "#Df" = vapply(likelihoods, attr, 0, "df"), LogLik = unlist(likelihoods),
    tests[c("Df", "Chisq", "Pr(>Chisq)")], check.names = FALSE
  )
  table$Df <- table$Df * c(NA, sign(diff(table$`#Df`)))
  lines <- if (is.null(name)) {
    model_lines(fits)
  } else {
    paste0("Model ", seq_along(fits), ": ", vapply(fits, name, ""))
  }
  notes <- grep("^Note", attr(tests, "heading"), value = TRUE)
  anova_table(table, "Likelihood ratio test", lines, notes)
}
