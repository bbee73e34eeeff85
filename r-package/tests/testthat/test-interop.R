for (package in c("broom", "lmtest", "marginaleffects", "modelsummary", "sandwich")) {
  skip_if_not_installed(package)
}
fit <- simfit(y ~ a + b + log(size) + region, d)

test_that("coeftest repeats the summary", {
  for (model in list(fit, update(fit, cluster = firm))) {
    expect_equal(lmtest::coeftest(model)[, ], coef(summary(model)))
    expect_equal(lmtest::coefci(model, "b", 0.9), confint(model, "b", 0.9))
    expect_equal(confint(lmtest::coeftest(model), level = 0.9), confint(model, level = 0.9))
  }
  expect_match(printed(lmtest::coeftest(fit)), "test of coefficients")
})

test_that("lmtest uses another covariance if it is given one", {
  expect_equal(lmtest::coeftest(fit, 4 * vcov(fit))[, 2], 2 * se(fit))
  found <- lmtest::coeftest(fit, sandwich::vcovCL, cluster = d$firm)
  expect_equal(found[, 2], sqrt(diag(sandwich::vcovCL(fit, d$firm))))
  expect_equal(lmtest::coefci(fit, df = 3)[, 2], coef(fit) + qt(0.975, 3) * se(fit))
  expect_refusal(lmtest::coeftest(fit, cluster = d$firm), "'cluster'")
})

test_that("p-values and limits are the engine's, whatever the standard errors are", {
  serve <- transport()
  marked <- c("statistic", "p.value", "conf.low", "conf.high")
  withr::local_options(simstat.engine = function(request) {
    reply <- serve(request)
    marks <- as.list(setNames(1:4 / 8, marked))
    mark <- function(table) rev(replace(table, marked, lapply(marks, rep, 5)))
    if (request$operation == "fit") {
      kept <- reply$value$kept$coefficients
      kept$table <- mark(kept$table)[names(kept$table)]
      kept$low[] <- marks$conf.low
      kept$high[] <- marks$conf.high
      reply$value$kept$coefficients <- kept
    }
    if (request$operation == "summary") {
      reply$value$coefficients <- mark(reply$value$coefficients)
      reply$value$tables <- rev(reply$value$tables)
    }
    reply
  })
  fit <- update(fit)
  expect_equal(unlist(tidy(fit, conf.int = TRUE)[1, marked], use.names = FALSE), 1:4 / 8)
  expect_equal(unname(coef(summary(fit))[1, 3:4]), 1:2 / 8)
  expect_match(printed(summary(fit)), "Link .* Index [^:]*: +Estimate")
  expect_equal(unname(lmtest::coeftest(fit)[1, 3:4]), 1:2 / 8)
  expect_equal(unname(lmtest::coefci(fit)[1, ]), 3:4 / 8)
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
  by_firm <- function(model) unwarned(sandwich::vcovCL(model, d$firm))
  expect_true(all(is.na(by_firm(update(fit, method = "margin", C = 1)))))
  noise <- transform(d, y = rev(b), single = seq_len(400) == 7)
  expect_true(all(is.na(by_firm(update(fit, data = noise)))))
  model <- simfit(d$y ~ a + b + single + I(2 * a), noise)
  expect_equal(is.na(by_firm(model)), is.na(unwarned(vcov(model, complete = FALSE))))
  expect_true(is.na(se(model)[["singleTRUE"]]))
})

test_that("sandwich's estimators for other kinds of model are refused by name", {
  expect_refusal(sandwich::vcovOPG(fit), "vcovOPG()")
  expect_refusal(sandwich::vcovPC(fit, d$firm), "vcovPC()")
  expect_refusal(sandwich::meatHC(fit, "HC0"), "meatHC()")
  for (type in c("HC2", "HC3")) {
    expect_refusal(sandwich::vcovCL(fit, d$firm, type = type), type)
    expect_refusal(sandwich::vcovCL(fit, type = type), type)
  }
  expect_refusal(sandwich::vcovHC(fit, type = "const"), "const")
  expect_refusal(sandwich::vcovHC(fit, sandwich = FALSE), "'sandwich'")
  expect_refusal(sandwich::vcovBS(update(fit, subset = firm > 3)), "vcovBS()")
  for (other in list(sandwich::NeweyWest, sandwich::vcovHAC, sandwich::vcovCL)) {
    expect_equal(sqrt(diag(other(fit))), se(fit), tolerance = 0.2)
  }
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

test_that("modelsummary never calls the fit's errors classical", {
  for (label in c("iid", "classical", "constant")) {
    expect_refusal(modelsummary::modelsummary(fit, vcov = label, output = "data.frame"), label)
  }
  table <- modelsummary::modelsummary(fit, vcov = "HC0", output = "data.frame", fmt = 6, own = TRUE)
  expect_equal(table[["(1)"]][2], sprintf("(%.6f)", se(update(fit, cov_type = "HC0"))[["a"]]))
})

test_that("marginaleffects' predictions keep a probability within 0 and 1", {
  model <- update(fit, event ~ .)
  far <- transform(d[1:5, ], a = c(-9, -5, 0, 5, 9), b = c(2, 2, 0, -2, -2))
  found <- marginaleffects::predictions(model, newdata = far, conf_level = 0.99)
  expected <- predict(model, far, interval = "confidence", level = 0.99)
  expect_equal(cbind(found$estimate, found$conf.low, found$conf.high), unname(expected))
  expect_true(all(found$conf.low >= 0 & found$conf.high <= 1))
  curve <- marginaleffects::plot_predictions(model, condition = "a", draw = FALSE)
  expect_true(all(curve$conf.low >= 0 & curve$conf.high <= 1))
  expect_null(marginaleffects::predictions(model, newdata = far, vcov = FALSE)$conf.low)
  average <- marginaleffects::avg_predictions(model, newdata = far)
  expect_equal(average$conf.high, average$estimate + qnorm(0.975) * average$std.error)
})

test_that("marginaleffects averages over the fit's rows, whatever has become of the data", {
  e <- transform(d, w = firm %% 2)
  model <- simfit(y ~ a + b + region, e, weights = w)
  expect_equal(marginaleffects::avg_predictions(model)$estimate, mean(fitted(model)))
  expect_equal(nrow(marginaleffects::avg_predictions(model, by = "firm")), 20)
  e$a <- e$a + 1
  expect_equal(marginaleffects::avg_predictions(model)$estimate, mean(fitted(model)))
  expected <- marginal_effects(model)$estimate
  expect_equal(marginaleffects::avg_slopes(model)$estimate, expected, tolerance = 1e-4)
})
