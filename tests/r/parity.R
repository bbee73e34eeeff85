# Fits the models in cases.json and writes R's numbers to found.json.
library(simstat)
# Python orders levels by code point.
invisible(Sys.setlocale("LC_COLLATE", "C"))

numbers <- function(case) {
  data <- read.csv(case$file, na.strings = "", check.names = FALSE)
  fit <- do.call(simfit, c(list(as.formula(case$formula), data), case$options))
  found <- summary(fit)
  list(
    names = names(coef(fit)), params = coef(fit), cov = vcov(fit), limits = confint(fit),
    fitted = fitted(fit), predictions = predict(fit, data, interval = "confidence"),
    rsquared = found$r.squared, tests = found$tests$pvalue, effects = marginal_effects(fit),
    directions = found$directions$table
  )
}

found <- lapply(jsonlite::read_json("cases.json"), numbers)
jsonlite::write_json(found, "found.json", digits = I(17), dataframe = "columns", na = "null")
