# Writes the saved fit with which the R tests check that version 1 fits stay readable. It is to be
# run again only while that version is unreleased. From the repository root:
#   Rscript tests/r/make_fixture.R
library(simstat)
source("r-package/tests/testthat/helper.R")

d <- simulate_rows(120)
d$a[4] <- NA
fit <- simfit(y ~ a + poly(b, 2) + log(size) + region, d, weights = size, cluster = firm)
new <- d[1:6, ]
saved <- list(
  fit = fit, without_data = remove_data(fit), new = new,
  predictions = predict(fit, new, interval = "confidence"),
  effects = marginal_effects(fit)$estimate
)
saveRDS(saved, "r-package/tests/testthat/fixtures/fit-v1.rds")
