test_that("the model matrix is lm's, without its intercept", {
  e <- transform(d, grade = cut(size, 3, ordered_result = TRUE), big = b > 0, text = paste(region))
  e$a[c(3, 9)] <- NA
  formulas <- list(
    y ~ poly(b, 2) + a * region, y ~ grade + big + text:a + scale(b), y ~ . - text - firm - event,
    y ~ C(region, contr.sum) + splines::ns(b, 3) + a * relevel(factor(event), "1")
  )
  for (formula in formulas) {
    fit <- simfit(formula, e, subset = firm > 2)
    reference <- lm(formula, e, subset = firm > 2)
    expect_equal(model.matrix(fit), model.matrix(reference)[, -1], ignore_attr = "assign")
    expect_equal(fit$na.action, reference$na.action)
    expect_equal(predict(fit, type = "index"), drop(model.matrix(fit) %*% coef(fit)))
    rows <- names(fitted(fit))[5:6]
    expect_equal(predict(fit, e[rows, ]), fitted(fit)[rows])
  }
})

test_that("contrasts are taken from the argument, and kept for new data", {
  fit <- simfit(full, d, contrasts = list(region = "contr.helmert"))
  reference <- lm(full, d, contrasts = list(region = "contr.helmert"))
  expect_equal(model.matrix(fit), model.matrix(reference)[, -1], ignore_attr = "assign")
  withr::local_options(contrasts = c("contr.sum", "contr.poly"))
  expect_equal(predict(fit, d), fitted(fit))
})

test_that("a factor keeps its baseline without an intercept", {
  expect_same_fit(simfit(y ~ region + a - 1, d), simfit(y ~ region + a, d))
})

test_that("variables may be vectors, matrices or extractions outside any data frame", {
  reference <- simfit(y ~ a + b, d)
  x <- as.matrix(d[c("a", "b")])
  response <- d$y
  for (fit in list(simfit(response ~ x), simfit(d$y ~ d$a + d$b), with(d, simfit(y ~ a + b)))) {
    expect_same_fit(fit, reference)
    expect_equal(marginal_effects(fit)$std.error, marginal_effects(reference)$std.error)
    expect_equal(unname(monotonicity_directions(fit)$constraints), c(1, -1))
  }
  expect_equal(predict(simfit(response ~ x), list(x = x[1:2, ])), fitted(reference)[1:2])
  expect_refusal(suppressWarnings(predict(simfit(d$y ~ d$a + d$b), d[1:2, ])), "outside newdata")
})

test_that("na.action is obeyed", {
  d$a[2] <- NA
  fit <- simfit(full, d, na.action = na.exclude)
  expect_equal(which(is.na(residuals(fit))), c("2" = 2L))
  expect_equal(dim(predict(fit, interval = "confidence")), c(400, 3))
  expect_length(fitted(simfit(full, d)), 399)
  expect_error(simfit(full, d, na.action = na.fail), "missing values")
  expect_refusal(simfit(full, d, na.action = na.pass), "'a' has a missing value")
})

test_that("weights and clusters follow the rows through subset and missing values", {
  d$a[1:5] <- NA
  kept <- d[-(1:5), ][d$b[-(1:5)] < 1, ]
  reference <- simfit(full, kept, weights = size, cluster = firm)
  expect_same_fit(simfit(full, d, b < 1, size, cluster = ~firm), reference)
  by_keyword <- list(groups = "firm")
  expect_same_fit(simfit(full, d, b < 1, d$size, cov_kwds = by_keyword), reference)
  expect_equal(df.residual(reference), 39)
  expect_match(printed(summary(simfit(full, d, cluster = ~ firm + region))), "40 . 3 groups")
  cells <- simfit(full, d, cluster = paste(firm, region))
  expect_same_fit(simfit(full, d, cluster = ~ firm:region), cells)
  d$firm[9] <- NA
  expect_refusal(simfit(full, d, cluster = firm), "missing in row 9")
})

test_that("counts are the same as repeated rows", {
  times <- d$times <- 1 + d$firm %% 3
  repeated <- simfit(full, d[rep(seq_len(400), times), ])
  expect_same_fit(simfit(full, d, freq_weights = times), repeated, 1e-5)
  expect_equal(nobs(repeated), sum(times))
})

test_that("options reach the engine with their types", {
  fit <- simfit(full, d, method = "margin", C = c(1, 10), cv = 3, link = "isotonic", clip = TRUE)
  expect_equal(c(fit$method, fit$link$kind), c("margin", "isotonic"))
  expect_true(fit$margin$C %in% c(1, 10))
  held_out <- simfit(full, d, C = c(1, 10), validation = firm > 30)
  expect_match(printed(summary(held_out)), "on the validation rows")
  expect_equal(coef(simfit(full, d, normalize = "b"))[["b"]], -1)
  expect_equal(simfit(full, d, cov_type = "HAC", cov_kwds = list(maxlags = 2))$cov_type, "HAC")
})

test_that("what the model cannot mean is refused", {
  expect_refusal(simfit("y ~ a", d), "as.formula")
  expect_refusal(simfit(y ~ 1, d), "no predictors")
  expect_refusal(simfit(y ~ offset(b), d), "no predictors")
  expect_refusal(simfit(cbind(event, 1 - event, b) ~ a, d), "one column")
  expect_refusal(simfit(region ~ a, d), "3 levels")
  expect_refusal(simfit(full, d, weights = 1:3), "3 values for 400 rows")
  expect_refusal(simfit(full, d, C = NA), "C must be")
  expect_error(simfit(full, d, metod = "sls"), "metod", class = "simstat_type_error")
})
