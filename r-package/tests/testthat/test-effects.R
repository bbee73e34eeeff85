d$group <- c("x", "y")[1 + (d$firm > 20)]
fit <- simfit(full, d)

slope_of_a <- function(model, rows) {
  at <- function(step) mean(predict(model, replace(rows, "a", list(rows$a + step))))
  (at(1e-4) - at(-1e-4)) / 2e-4
}

test_that("effects by group are those of each group's rows, however the groups are given", {
  found <- marginal_effects(fit, variables = "a", by = "group")
  expect_equal(found$group, c("x", "y"))
  expected <- vapply(split(d, d$group), slope_of_a, 0, model = fit)
  expect_equal(found$estimate, unname(expected), tolerance = 1e-6)
  for (by in list(~group, d$group, d["group"], ~ firm > 20)) {
    expect_equal(unname(vcov(marginal_effects(fit, variables = "a", by = by))), unname(vcov(found)))
  }
  own <- marginal_effects(fit, variables = "a", newdata = subset(d, group == "y"))
  expect_equal(own[c("estimate", "std.error")], found[2, c("estimate", "std.error")],
               ignore_attr = TRUE)
  expect_equal(nobs(own), 200)
})

test_that("groups follow the rows that the fit kept, and keep their type", {
  e <- transform(d, a = replace(a, 1:5, NA), day = as.Date("2020-01-01") + firm %% 2)
  model <- simfit(y ~ a + b, e, subset = firm > 2)
  found <- average_predictions(model, by = "day")
  expect_equal(found$day, as.Date("2020-01-01") + 0:1)
  days <- e[names(fitted(model)), "day"]
  expect_equal(found$estimate, as.vector(tapply(fitted(model), days, mean)))
  e$b <- rev(e$b)
  expect_refusal(average_predictions(model, by = "day"), "has changed")
  expect_refusal(marginal_effects(fit, by = "nothing"), "'nothing'")
  expect_refusal(marginal_effects(fit, by = 1:3), "3 values for 400 rows")
  expect_refusal(marginal_effects(fit, by = list(term = d$group)), "rename")
})

test_that("new rows and chosen values are read in the fit's types", {
  e <- transform(d, day = as.Date("2020-01-01") + round(50 * b), k = firm %% 3)
  model <- simfit(y ~ a * region + day + factor(k), e)
  new <- transform(e[1:30, ], a = a + 0.2, region = as.character(region), day = as.POSIXct(day))
  found <- coef(marginal_effects(model, newdata = new))
  expect_equal(found[["a"]], slope_of_a(model, new), tolerance = 1e-6)
  expect_equal(found[["factor(k)2"]], mean_at(model, new, k = 2) - mean_at(model, new, k = 0))
  values <- list(region = "west", day = as.Date("2020-02-01"), k = 1)
  held <- marginal_effects(model, variables = "a", atexog = values)
  expected <- slope_of_a(model, replace(e, names(values), values))
  expect_equal(held$estimate, expected, tolerance = 1e-6)
  expect_refusal(marginal_effects(model, atexog = list(region = "east")), "east")
  expect_refusal(marginal_effects(model, atexog = list(nothing = 1)), "'nothing'")
  curve <- effect_curve(model, "day", values = values$day + 0:1)
  expect_equal(curve$day, values$day + 0:1)
  expect_equal(curve$estimate[1], mean_at(model, e, day = values$day))
})

test_that("elasticities, counts and each row's effects are the changes in the predictions", {
  rows <- marginal_effects(fit, "all")
  expect_equal(colMeans(rows), coef(marginal_effects(fit)))
  found <- marginal_effects(fit, variables = "size", method = "dyex")
  expect_equal(found$estimate, mean(rows$size * d$size), tolerance = 1e-6)
  model <- simfit(y ~ a + b + firm, d)
  step <- (mean_at(model, d, firm = d$firm + 1) - mean_at(model, d, firm = d$firm - 1)) / 2
  expect_equal(marginal_effects(model, variables = "firm", count = TRUE)$estimate, step)
})

test_that("effects carry their covariance into tests, ratios and limits", {
  for (model in list(fit, update(fit, cluster = firm))) {
    found <- marginal_effects(model, variables = c("a", "b"), by = "group")
    expect_equal(unname(sqrt(diag(vcov(found)))), found$std.error)
    contrast <- c(1, -1, 0, 0)
    statistic <- sum(contrast * coef(found))^2 / drop(contrast %*% vcov(found) %*% contrast)
    test <- wald_test(found, "`a | group=x` = `a | group=y`")
    expect_equal(test$statistic[[1]], statistic)
    for (level in c(0.9, 0.9123)) {
      again <- marginal_effects(model, level = level, variables = c("a", "b"), by = "group")
      expect_equal(unname(confint(found, level = level)[, 1]), again$conf.low)
    }
  }
  ratio <- fieller_ratio(fit, "a", "b")
  expect_equal(ratio$estimate, coef(fit)[["a"]] / coef(fit)[["b"]])
  expect_equal(wald_test(fit, c(a = 1, b = -ratio$conf.high))$p.value, 0.05)
  expect_equal(fieller_ratio(fit, "a", "regionsouth")$conf.high, Inf)
})

test_that("averaged probabilities keep their limits at any level", {
  model <- update(fit, event ~ .)
  found <- average_predictions(model, newdata = d[1:50, ])
  expect_equal(found$estimate, mean(predict(model, d[1:50, ])))
  again <- average_predictions(model, newdata = d[1:50, ], level = 0.9123)
  expect_equal(c(confint(found, level = 0.9123)), c(again$conf.low, again$conf.high))
})

test_that("changed effects are never reported with the old covariance", {
  found <- marginal_effects(fit)
  expect_identical(class(found[1:2, ]), "data.frame")
  found$estimate <- 100 * found$estimate
  expect_refusal(tidy(found), "were changed")
  expect_match(printed(found), "baseline")
})

test_that("the summary prints the rows and sections asked for", {
  shown <- printed(summary(fit, drop = "region", sections = c("effects", "index")))
  expect_match(shown, "Average effects.* Index")
  expect_no_match(shown, "regionwest|Link|directions")
  expect_no_match(printed(summary(fit, keep = "a", sections = "index")), "size")
  expect_refusal(summary(fit, sections = "none"), "sections")
})

test_that("lack_of_fit names a term that update() takes", {
  e <- transform(d, y = exp(0.3 * (a + b - b^2 / 2)) + 0.1 * rev(a))
  found <- lack_of_fit(simfit(y ~ a + b, e))
  expect_equal(found$term[1], "s(b)")
  expect_lt(found$p.value[1], 0.001)
  expect_true("monotone = FALSE" %in% found$term)
})

test_that("effects and terms are drawn over their whole range, in base graphics and by ggplot2", {
  withr::local_pdf(NULL)
  model <- simfit(y ~ s(a) + b + region, d)
  spans <- function(x) par("usr")[1] <= min(x) && max(x) <= par("usr")[2]
  plot(model, "terms", simultaneous = TRUE)
  expect_true(spans(d$a))
  plot(model, "effect", variable = "b", by = "group")
  expect_true(spans(d$b))
  plot(model, "effect")
  expect_equal(par("mfrow"), c(1, 1))
  width <- function(curve) mean(curve$conf.high - curve$conf.low)
  for (curve in list(link_curve, term_curves, function(...) effect_curve(variable = "b", ...))) {
    expect_gt(width(curve(model, simultaneous = TRUE)), 1.1 * width(curve(model)))
  }
  expect_refusal(plot(model, by = "group"), "effect")
  expect_refusal(plot(fit, "terms"), "no curves")
  skip_if_not_installed("ggplot2")
  drawn <- ggplot2::layer_data(ggplot2::autoplot(model, "effect", variable = "b", by = "group"))
  expect_equal(drawn$ymax, effect_curve(model, "b", "group")$conf.high)
  for (which in c("link", "terms", "residuals", "spread", "qq")) {
    expect_silent(print(ggplot2::autoplot(model, which)))
  }
  expect_refusal(ggplot2::autoplot(model, "effect", variable = c("b", "region")), "apart")
})
