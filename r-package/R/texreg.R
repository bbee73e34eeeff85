# texreg's generic is an S4 one, so its method can be set only once that package is loaded.

register_texreg <- function(...) {
  # This package's namespace is locked by then, and cannot hold the method.
  where <- new.env(parent = topenv())
  for (class in c("simfit", "simeffects")) {
    methods::setOldClass(class, where = where)
    methods::setMethod(texreg::extract, class, extract_for_texreg, where = where)
  }
}

# The rows beneath the estimates have the labels that lm() and glm() give them.
extract_for_texreg <- function(model, include.nobs = TRUE, include.rsquared = gaussian,
                               include.adjrs = gaussian, include.aic = !gaussian,
                               include.bic = !gaussian, include.loglik = !gaussian,
                               include.deviance = !gaussian, include.rmse = FALSE, ...) {
  found <- described(model)
  gaussian <- found$family == "gaussian"
  statistics <- c(
    "R$^2$" = if (include.rsquared) found$r.squared,
    "Adj. R$^2$" = if (include.adjrs) found$adj.r.squared,
    AIC = if (include.aic) found$AIC, BIC = if (include.bic) found$BIC,
    "Log Likelihood" = if (include.loglik) found$logLik,
    Deviance = if (include.deviance) found$deviance, "Num. obs." = if (include.nobs) found$nobs,
    RMSE = if (include.rmse) found$rmse
  )
  statistics <- statistics[!is.na(statistics)]
  table <- tidy(model)[c("term", "estimate", "std.error", "p.value")]
  table$term <- as.character(names(stats::coef(model)))
  table <- with_curves(table[!is.na(table$estimate), ], model)
  texreg::createTexreg(
    table$term, table$estimate, table$std.error, table$p.value,
    gof.names = as.character(names(statistics)), gof = as.double(statistics),
    gof.decimal = names(statistics) != "Num. obs."
  )
}
