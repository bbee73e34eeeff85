test_that("declared missing values are missing, wherever the column is used", {
  declare <- function(x, ...) haven::labelled_spss(replace(x, 1:20, 99), c(refused = 99), ...)
  for (formula in c(y ~ a + size, y ~ a + log(size), size ~ a + b, y ~ a + I(size > 1) + b)) {
    reference <- simfit(formula, d[-(1:20), ])
    for (column in list(declare(d$size, na_values = 99), declare(d$size, na_range = c(90, Inf)))) {
      e <- d
      e$size <- column
      fit <- simfit(formula, e)
      expect_same_fit(fit, reference)
      expect_equal(unwarned(marginal_effects(fit)), unwarned(marginal_effects(reference)))
    }
  }
  expect_equal(nobs(simfit(y ~ a + size, e)), nobs(lm(y ~ a + size, e)))
  expect_equal(unname(which(is.na(predict(simfit(full, d), e)))), 1:20)
  expect_same_fit(simfit(y ~ a + b, e, weights = size), simfit(y ~ a + b, d[-(1:20), ], , size))
  e$firm <- declare(d$firm + 0, na_values = 99)
  expect_refusal(simfit(y ~ a + b, e, cluster = firm), "missing in row 1")
})

test_that("a labelled column made a factor has the factor's effects", {
  d$k <- haven::labelled(as.numeric(d$region), c(north = 1, south = 2, west = 3))
  fit <- simfit(y ~ a + b + haven::as_factor(k), d)
  reference <- simfit(y ~ a + b + region, d)
  expect_same_fit(fit, reference)
  expect_equal(marginal_effects(fit)[2:8], marginal_effects(reference)[2:8])
  expect_equal(marginal_effects(reference)$baseline, c("", "", "north", "north"))
  expect_equal(predict(remove_data(fit), transform(d, k = as.numeric(region))), fitted(fit))
})

test_that("long ids stay distinct", {
  text <- paste0(c("", "-"), "123456789012345", 10 + d$firm)
  reference <- simfit(y ~ a + b, d, cluster = firm)
  for (id in list(text, bit64::as.integer64(text))) {
    d$id <- id
    expect_same_fit(simfit(y ~ a + b, d, cluster = id), reference)
    expect_same_fit(simfit(y ~ a + b, d, cluster = ~id), reference)
  }
  by_id <- simfit(y ~ a + b + factor(id), d, method = "sls")
  by_firm <- simfit(y ~ a + b + factor(firm), d, method = "sls")
  expect_equal(predict(by_id, d[1:9, ]), fitted(by_firm)[1:9], tolerance = 1e-2)
  effects <- lapply(list(by_id, by_firm), function(fit) unwarned(marginal_effects(fit)))
  expect_equal(effects[[1]]$estimate[1:2], effects[[2]]$estimate[1:2], tolerance = 1e-2)
  expect_equal(nrow(effects[[1]]), 41)
  expect_refusal(simfit(y ~ a + b, d, cluster = as.double(text)), "too long")
  d$id[3] <- NA
  expect_refusal(simfit(y ~ a + b, d, cluster = id), "missing in row 3")
})

test_that("crossed clusters do not merge through their labels", {
  d$first <- c("1.1", "1")
  d$second <- paste0(c("", "1."), (d$firm + 1) %/% 2)
  crossed <- simfit(y ~ a + b, d, cluster = ~ first:second)
  expect_same_fit(crossed, simfit(y ~ a + b, d, cluster = firm))
})

test_that("integers do not overflow, and keep their labels", {
  d$n <- as.integer(1e5 * (1 + d$firm %% 3))
  d$m <- as.integer(1e5 * d$size)
  wide <- transform(d, n = n + 0, m = m + 0)
  expect_same_fit(expect_silent(simfit(y ~ a + I(n * m), d)), simfit(y ~ a + I(n * m), wide))
  for (fit in list(simfit(y ~ a + factor(n), d), simfit(y ~ a + n, transform(d, n = factor(n))))) {
    expect_equal(predict(fit, wide), fitted(fit))
  }
})

test_that("times are converted to the fit's units, or refused", {
  d$day <- as.Date("2020-06-01") + round(40 * d$b)
  d$wait <- as.difftime(d$size, units = "days")
  midnight <- function(zone) transform(d, day = as.POSIXct(format(day), zone))
  for (formula in c(y ~ a + day + wait, y ~ a + as.numeric(day) + log(as.numeric(wait)))) {
    by_day <- simfit(formula, d)
    expect_equal(predict(by_day, midnight("Asia/Tokyo")), fitted(by_day))
    by_second <- simfit(formula, midnight("Asia/Tokyo"))
    expect_equal(predict(by_second, d), fitted(by_second))
    expect_equal(predict(by_day, transform(d, wait = `units<-`(wait, "mins"))), fitted(by_day))
    expect_refusal(predict(by_day, transform(d, day = 18000)), "'day' holds numeric")
    expect_refusal(predict(by_day, transform(d, wait = day)), "'wait' holds Date")
  }
  expect_refusal(predict(simfit(y ~ a + b, d), transform(d, b = day)), "'b' holds Date")
  d$time <- as.POSIXct("2020-06-01 12:00", "Asia/Tokyo") + 1e4 * d$b
  fit <- simfit(y ~ a + as.numeric(format(time, "%H")), d)
  expect_equal(predict(fit, transform(d, time = .POSIXct(time, "UTC"))), fitted(fit))
})

test_that("a factor keeps its levels and their order in new data", {
  d$edu <- ordered(d$region, labels = c("low", "mid", "high"))
  for (formula in c(y ~ a + b + as.numeric(edu), y ~ a + b + I(edu > "low"))) {
    fit <- remove_data(simfit(formula, d))
    expect_equal(predict(fit, transform(d, edu = paste(edu))), predict(fit, d))
    expect_equal(predict(fit, transform(d, edu = factor(paste(edu)))), predict(fit, d))
    expect_refusal(predict(fit, transform(d, edu = "top")), "'edu' has the level 'top'")
  }
  d$m <- cbind(d$a, d$b)
  fit <- simfit(y ~ m + I(m[, 1] * as.numeric(edu)), d)
  expect_equal(predict(fit, transform(d, edu = factor(paste(edu)))), fitted(fit))
  expect_refusal(predict(simfit(y ~ a + I(b > 0), d), transform(d, b = "1")), "real numbers")
})

test_that("values with the data's row names in another order are refused", {
  shuffled <- d[400:1, ]
  w <- setNames(shuffled$size, row.names(shuffled))
  expect_refusal(simfit(y ~ a, d, weights = w), "another order")
  expect_refusal(simfit(y ~ a, d, cluster = shuffled["firm"]), "another order")
  expect_refusal(augment(simfit(full, d), shuffled), "another order")
  expect_refusal(simfit(full, d, subset = c(TRUE, FALSE, TRUE)), "3 values for 400 rows")
})

test_that("HAC errors need dated rows to be in time order", {
  serial <- function(data) simfit(full, data, cov_type = "HAC", cov_kwds = list(maxlags = 3))
  reference <- serial(d)
  row.names(d) <- as.Date("2020-01-01") + 1:400
  expect_same_fit(serial(d[400:1, ]), reference)
  expect_refusal(serial(d[order(d$a), ]), "time order")
  dated <- data.frame(d, day = as.Date(row.names(d)), row.names = NULL)
  expect_refusal(serial(dated[order(d$a), ]), "'day' is not")
  expect_same_fit(serial(transform(dated, born = day[order(a)])), reference)
  expect_same_fit(serial(transform(dated, day = day[firm])), reference)
})

test_that("text levels that look like slips are refused, and factor() takes them as typed", {
  for (levels in list(c("", "a"), c("a", "a "), c("a", "A"), c("1.1", "1.10"))) {
    d$g <- levels
    expect_refusal(simfit(y ~ a + g, d), "wrap it in factor()")
    expect_length(coef(simfit(y ~ a + factor(g), d)), 2)
  }
  expect_refusal(simfit(g ~ a + b, transform(d, g = c("", "yes")[event + 1])), "blank")
  d$g <- paste0(d$firm, c("", "", " "))
  expect_refusal(simfit(y ~ a + b, d, cluster = g), "has both")
  expect_refusal(simfit(y ~ a + b, d, cluster = ~ g:region), "has both")
})

test_that("columns that the formula does not use are never read", {
  d$nested <- I(as.list(d$a))
  d$wave <- complex(400)
  expect_equal(predict(simfit(full, d), d), fitted(simfit(full, d[1:7])))
})

test_that("effects are against the model's baseline", {
  at <- function(fit, levels) vapply(levels, function(l) mean_at(fit, d, region = l), 0)
  fits <- list(
    simfit(y ~ a + b + relevel(region, "west"), d),
    simfit(y ~ a + b + region, d, contrasts = list(region = "contr.SAS")),
    simfit(y ~ a + b + C(relevel(region, "west"), sum), d),
    simfit(y ~ a + b + ordered(region, c("west", "north", "south")), d)
  )
  for (fit in fits) {
    effects <- marginal_effects(fit)[3:4, ]
    # A level's effect has its coefficient's label, where a coefficient is that very contrast.
    own <- identical(fit, fits[[1]])
    labels <- if (own) names(coef(fit))[3:4] else c("regionnorth", "regionsouth")
    expect_equal(effects$term, labels)
    expect_equal(effects$estimate, unname(at(fit, c("north", "south")) - at(fit, "west")))
  }
})

test_that("a step has the contrast for its effect, and a kink the chain rule's slope", {
  d$educ <- 12 + round(2 * d$b)
  d$income <- pmax(0, 2e4 * (d$size - 0.65))
  d$day <- as.Date("2020-01-01") + round(360 * tanh(d$b))
  fit <- simfit(y ~ a + cut(educ, c(0, 11, 13, 30)) + log1p(income), d)
  at <- function(years) mean_at(fit, d, educ = years)
  slopes <- link_curve(fit, fit$index)$slope * coef(fit)[["log1p(income)"]] / (1 + d$income)
  expected <- c(at(12) - at(8), at(16) - at(8), mean(slopes))
  expect_equal(marginal_effects(fit)$estimate[-1], expected, tolerance = 1e-4)
  fit <- simfit(y ~ a + I(educ >= 14), d)
  expect_equal(marginal_effects(fit)$estimate[2], at(14) - at(13))
  fit <- simfit(y ~ a + as.numeric(format(day, "%Y")), d)
  in_year <- function(year) mean_at(fit, d, day = as.Date(paste0(year, "-06-01")))
  expect_equal(marginal_effects(fit)$estimate[2], in_year(2020) - in_year(2019))
})
