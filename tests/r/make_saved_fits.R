# Writes saved fits of each kind, with the numbers that they give, which the R tests check. Run it
# once for each format version, with both packages of the release that fixes it (for version 1,
# commit 23d2509). From the repository root:
#   Rscript tests/r/make_saved_fits.R r-package/tests/testthat 2
folder <- commandArgs(TRUE)[1]
file <- file.path(folder, "fixtures", sprintf("fits-v%s.rds", commandArgs(TRUE)[2]))
if (file.exists(file)) stop(file, " exists, and a sample is never written again")
library(simstat)
source(file.path(folder, "helper.R"))
source(file.path(folder, "helper-saved.R"))

rows <- simulate_rows(120)
rows$a[4] <- NA
rows$choice <- factor(rows$event, labels = c("no", "yes"))
rows$day <- as.Date("2020-01-01") + round(30 * rows$b)
rows$times <- 1 + rows$firm %% 3
draws <- list(reps = 20, progress = FALSE)
fits <- list(
  binary = simfit(choice ~ a + b + region, rows),
  clustered = simfit(y ~ a + b + log(size), rows, cluster = firm, normalize = "a"),
  weighted = simfit(y ~ a + day + region, rows, weights = size, normalize = "norm"),
  counted = simfit(y ~ a + b, rows, freq_weights = times, na.action = na.exclude),
  huber = simfit(y ~ a + b + I(2 * b), rows, loss = "huber"),
  serial = simfit(y ~ a + b, rows, cov_type = "HAC", cov_kwds = list(maxlags = 2)),
  splines = simfit(y ~ a + splines::ns(b, 3) + poly(size, 2) + relevel(region, "west"), rows),
  smoothing_spline = simfit(y ~ a + b, rows, link = "smoothing_spline"),
  linear_spline = simfit(y ~ a + b, rows, link = "linear_spline", extrapolate = "linear"),
  isotonic = simfit(y ~ a + b, rows, link = "isotonic", clip = TRUE),
  margin = simfit(y ~ a + b, rows, method = "margin", C = c(1, 10)),
  bootstrap = simfit(y ~ a + b, rows, method = "margin", C = 1, cov_type = "bootstrap",
                     cov_kwds = draws)
)
fits <- c(fits, stats::setNames(lapply(fits, remove_data), paste(names(fits), "without data")))
new <- transform(rows[1:6, ], a = a * c(1, 1, 1, 1, 1, 20))
saved <- list(fits = fits, new = new, numbers = lapply(fits, reported_numbers, new))
saveRDS(saved, file, compress = "xz")
