# The numbers that a saved fit must give in every later version.
reported_numbers <- function(fit, new) {
  suppressWarnings(classes = "simstat_inference_warning", {
    found <- summary(fit)
    estimates <- c("estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high")
    list(
      coefficients = coef(fit), vcov = vcov(fit), limits = confint(fit), table = coef(found),
      index = predict(fit, new, type = "index"),
      means = predict(fit, new, se.fit = TRUE, interval = "confidence")[c("fit", "se.fit")],
      observations = if (is.null(fit$level)) predict(fit, new, interval = "prediction"),
      link = found$link[c("index", "estimate", "std.error", "conf.low", "conf.high", "slope")],
      r.squared = found$r.squared, tests = found$tests[c("test", "statistic", "pvalue")],
      verdict = found$directions$verdict, constraints = found$directions$constraints,
      directions = found$directions$table[c("coef", "std_err", "check_coef", "check_pvalue")],
      terms = anova(fit)[[3]], nobs = nobs(fit),
      fitted = if (!is.null(fit$model)) fitted(fit),
      effects = if (!is.null(fit$model)) as.list(marginal_effects(fit)[estimates])
    )
  })
}
