#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' Tidy a single-index fit
#'
#' The methods that broom and modelsummary use. `tidy()` and `glance()` need no Python, so a saved
#' fit can be put in a table anywhere. That holds for `conf.level`s of 0.975, 0.995, 0.999 and each
#' whole percentage from 50; other levels are worked out by the engine.
#'
#' `glance()` has the statistics of [logLik.simfit()]; `df`, the mean's effective degrees of freedom
#' less the constant; `pseudo.r.squared`, which is McFadden's for the binomial and Poisson families
#' and otherwise the share of the deviance explained; and three p-values. `p.value` tests that no
#' predictor matters, `p.value.linear` that the family's GLM is enough, and `p.value.specification`
#' that the model is. A fit to more than 10,000 values of the predictors leaves the last two until
#' they are asked for, so without Python they are `NA`, unless it has been through [remove_data()].
#'
#' @param x A fit from [simfit()], or for `tidy()` the result of [monotonicity_directions()].
#' @param conf.int,conf.level Whether to add confidence intervals, and their level.
#' @param vcov A covariance matrix to use instead of the fit's own; modelsummary passes its own
#'   `vcov` argument on in this way.
#' @param data The training data, with all its rows or with those that the fit used.
#' @param newdata New rows to predict instead.
#' @param se_fit,interval As `se.fit` and `interval` in [predict.simfit()].
#' @param exponentiate Only `FALSE`: the coefficients are not logarithms of any ratio.
#' @param effects,parametric For mice, which passes them. The coefficients are fixed and parametric.
#' @param ... Not used: any other argument is an error.
#' @returns A data frame. `tidy()` has a row for each coefficient and `glance()` one for the fit.
#'   `augment()` adds `.fitted`, `.index`, `.resid` for the training rows, and on request
#'   `.se.fit`, `.lower` and `.upper`.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Wind + Temp, data = airquality)
#' tidy(fit, conf.int = TRUE)
#' glance(fit)
#' head(augment(fit, airquality))
#' @export
tidy.simfit <- function(x, conf.int = FALSE, conf.level = 0.95, vcov = NULL, exponentiate = FALSE,
                        ..., effects = "fixed", parametric = TRUE) {
  check_tidy(exponentiate, vcov, ..., caller = parent.frame())
  one_of(effects, c("fixed", "all"))
  if (!flag(parametric)) fail("parametric must be TRUE; summary()$curves has the curves")
  check_not_fixing(sys.parent())
  cov <- if (!is.null(vcov)) doubles(align_vcov(vcov, names(x$coefficients)))
  table <- engine("coefficients", fit = held(x), alpha = alpha_of(conf.level), cov = cov)
  warn_coefficients(x, is.na(table$std.error))
  table$estimate <- unname(x$coefficients)
  if (!flag(conf.int)) table[c("conf.low", "conf.high")] <- NULL
  list2DF(c(list(term = names(x$coefficients)), table))
}

check_tidy <- function(exponentiate, vcov, ..., caller) {
  if (flag(exponentiate)) {
    fail("exponentiate must be FALSE: these coefficients are not log odds; see marginal_effects()")
  }
  # modelsummary passes on the arguments from which it made `vcov`.
  check_dots("tidy", ..., .decisive = if (is.null(vcov)) DECISIVE, .caller = caller)
}

# mice's D1() with no second model, and its D3(), refit with the coefficients held at given values.
check_not_fixing <- function(caller) {
  if (isNamespaceLoaded("mice") &&
        any(vapply(seq_len(caller), function(j) identical(sys.function(j), mice::fix.coef), NA))) {
    fail(
      "the normalisation fixes the index's scale, so its coefficients cannot all be held at zero ",
      "or at other values. Use D1(larger, smaller); glance()'s p.value tests whether any ",
      "predictor matters",
      class = c("simstat_untestable_error", "simstat_value_error")
    )
  }
}

# sandwich leaves aliased coefficients out.
align_vcov <- function(vcov, names) {
  if (!is.matrix(vcov) || !any(names %in% rownames(vcov))) {
    fail("vcov must be a matrix with the coefficients' names")
  }
  vcov[match(names, rownames(vcov)), match(names, colnames(vcov)), drop = FALSE]
}

#' @rdname tidy.simfit
#' @export
tidy.simdirections <- function(x, conf.int = FALSE, conf.level = 0.95, vcov = NULL,
                               exponentiate = FALSE, ...) {
  check_tidy(exponentiate, vcov, ..., caller = parent.frame())
  if (!is.null(vcov)) fail("set cov_type or cluster in monotonicity_directions() instead of vcov")
  table <- x$table[c("term", "coef", "std_err", "z", "pvalue")]
  names(table) <- c("term", "estimate", "std.error", "statistic", "p.value")
  if (flag(conf.int)) table <- cbind(table, slope_limits(x, conf.level))
  warn_slopes(x)
  cbind(table, x$table[c("verdict", "reason")])
}

#' @rdname tidy.simfit
#' @export
glance.simfit <- function(x, ...) {
  check_dots("glance", ..., .decisive = NULL)
  glance_row(described(x), link_tests(x))
}

# All of glance() but the link's tests, which a table does not wait for.
described <- function(fit) {
  if (inherits(fit, "simeffects")) {
    return(attr(fit, "described"))
  }
  found <- fit_statistics(fit)
  own <- list(method = fit$method, vcov.type = fit$cov_type, converged = fit$converged)
  c(found[names(found) != "df.logLik"], own, nobs = fit$nobs)
}

glance_row <- function(description, tests) {
  list2DF(append(description, tests, match("p.value", names(description))))
}

#' @rdname tidy.simfit
#' @export
augment.simfit <- function(x, data = stats::model.frame(x), newdata = NULL, se_fit = FALSE,
                           interval = c("none", "confidence", "prediction"), conf.level = 0.95,
                           ...) {
  check_dots("augment", ...)
  se_fit <- flag(se_fit)
  table <- newdata %||% data
  if (is.null(newdata)) check_same_rows(x, data)
  if (is.null(newdata) && !is.null(x$na.action)) {
    class(x$na.action) <- if (nrow(table) == length(x$residuals)) "omit" else "exclude"
  }
  found <- stats::predict(x, newdata, se.fit = se_fit, interval = interval, level = conf.level)
  fit <- cbind(if (se_fit) found$fit else found)
  if (nrow(fit) != nrow(table)) fail("data has ", nrow(table), " rows, but the fit has ", nrow(fit))
  added <- list(
    .fitted = fit[, 1], .index = stats::predict(x, newdata, type = "index"),
    .resid = if (is.null(newdata)) stats::residuals(x), .se.fit = if (se_fit) found$se.fit,
    .lower = if (ncol(fit) > 1) fit[, 2], .upper = if (ncol(fit) > 1) fit[, 3]
  )
  for (name in names(added)) table[[name]] <- unname(added[[name]])
  table
}

# The fit's values are matched to `data` by position, so a reordered copy would get others' values.
check_same_rows <- function(fit, data) {
  labels <- row.names(data)
  if (length(labels) > nrow(training_frame(fit))) labels <- setdiff(labels, names(fit$na.action))
  check_order(labels, "data", fit$model)
}
