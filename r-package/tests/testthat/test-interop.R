for (package in c("broom", "lmtest", "marginaleffects", "modelsummary", "sandwich")) {
  skip_if_not_installed(package)
}
fit <- simfit(y ~ a + b + log(size) + region, d)

test_that("coeftest repeats the summary", {
  for (model in list(fit, update(fit, cluster = firm))) {
    expect_equal(lmtest::coeftest(model)[, ], coef(summary(model)))
  }
})

test_that("sandwich and vcovHC repeat the fit's own standard errors", {
  for (rule in c("sd", "norm", "b")) {
    model <- update(fit, normalize = rule, weights = size)
    expect_equal(sqrt(diag(sandwich::sandwich(model))), se(model))
    expect_equal(is.na(sandwich::sandwich(model)), is.na(vcov(model)))
  }
  expect_equal(sandwich::vcovHC(fit, type = "HC1"), vcov(update(fit, cov_type = "HC1")))
})

test_that("vcovCL agrees with the clustered fit", {
  clustered <- se(update(fit, cluster = firm))
  expect_gt(clustered[["a"]] / se(fit)[["a"]], 1.3)
  ratios <- sqrt(diag(sandwich::vcovCL(fit, cluster = ~firm))) / clustered
  expect_true(all(abs(ratios - 1) < 0.1))
})

test_that("vcovCL lines clusters up with the rows that were kept", {
  d$a[1:3] <- NA
  w <- rep(c(1, 1, 0, 2), 100)
  model <- simfit(y ~ a + b, d, weights = w, na.action = na.exclude)
  kept <- which(w > 0 & !is.na(d$a))
  reference <- sandwich::vcovCL(simfit(y ~ a + b, d[kept, ], weights = w[kept]), d$firm[kept])
  expect_equal(sandwich::vcovCL(model, d$firm), reference)
  expect_equal(sandwich::vcovCL(simfit(y ~ a + b, d, weights = w), ~firm), reference)
})

test_that("vcovCL is NA where the fit withholds inference", {
  expect_true(all(is.na(sandwich::vcovCL(update(fit, method = "margin", C = 1), d$firm))))
  noise <- transform(d, y = rev(b), single = seq_len(400) == 7)
  expect_true(all(is.na(sandwich::vcovCL(update(fit, data = noise), d$firm))))
  model <- simfit(d$y ~ a + b + single + I(2 * a), noise)
  expect_equal(is.na(sandwich::vcovCL(model, d$firm)), is.na(vcov(model, complete = FALSE)))
  expect_true(is.na(se(model)[["singleTRUE"]]))
})

test_that("avg_slopes allows for the link, and agrees with marginal_effects", {
  for (model in list(update(fit, event ~ ., normalize = "a"), update(fit, cluster = firm))) {
    slopes <- marginaleffects::avg_slopes(model)
    own <- marginal_effects(model)[c(1, 2, 4, 5, 3), ]
    expect_equal(slopes$estimate, own$estimate, tolerance = 1e-4)
    # The difference is the sampling of the rows, which marginaleffects leaves out.
    ratios <- slopes$std.error / own$std.error
    expect_true(all(ratios < 1.001 & ratios > 0.8))
  }
})

test_that("marginaleffects has the standard errors of predict and of the coefficients", {
  model <- update(fit, event ~ ., normalize = "norm")
  found <- marginaleffects::predictions(model, newdata = d[1:5, ])
  expected <- predict(model, d[1:5, ], se.fit = TRUE)$se.fit
  expect_equal(found$std.error, unname(expected), tolerance = 1e-4)
  expect_equal(marginaleffects::hypotheses(model)$std.error, unname(se(model)), tolerance = 1e-5)
})

test_that("marginaleffects gives no standard error that the fit would withhold", {
  d$single <- seq_len(400) == 7
  model <- simfit(y ~ a + b + single, d)
  slopes <- marginaleffects::avg_slopes(model, newdata = d)
  expect_equal(is.finite(slopes$std.error), c(TRUE, TRUE, FALSE))
  expect_equal(is.na(marginaleffects::hypotheses(model)$std.error), c(FALSE, FALSE, TRUE))
  expect_refusal(marginaleffects::avg_slopes(fit, vcov = vcov(fit)), "link's uncertainty")
  expect_refusal(marginaleffects::avg_slopes(fit, vcov = ~firm), "link's uncertainty")
  margin <- update(fit, method = "margin", C = 1)
  expect_warning(slopes <- marginaleffects::avg_slopes(margin), "bootstrap")
  expect_true(all(is.na(slopes$std.error)))
})

test_that("modelsummary sets a fit beside lm", {
  expect_equal(broom::tidy(fit), tidy(fit))
  models <- list(index = fit, linear = lm(full, d))
  table <- modelsummary::modelsummary(models, output = "data.frame")
  expected <- sprintf(c("%.3f", "(%.3f)"), c(coef(fit)[["b"]], se(fit)[["b"]]))
  expect_equal(table$index[table$term == "b"], expected)
  expect_equal(table$index[table$term == "Num.Obs."], "400")
  table <- modelsummary::modelsummary(fit, vcov = ~firm, output = "data.frame")
  clustered <- sqrt(sandwich::vcovCL(fit, ~firm)["a", "a"])
  expect_equal(table[["(1)"]][2], sprintf("(%.3f)", clustered))
})
