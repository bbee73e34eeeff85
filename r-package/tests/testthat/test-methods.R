fit <- simfit(full, d)

test_that("the fit recovers the direction that made the data", {
  truth <- c(0.6, -0.7, 1, 0, 0.5)
  expect_gt(sum(coef(fit) * truth) / sqrt(sum(coef(fit)^2) * sum(truth^2)), 0.99)
  expect_equal(sd(predict(fit, type = "index")), 1)
  expect_equal(unname(fitted(fit) + residuals(fit)), d$y)
  expect_equal(link_curve(fit, fit$index)$estimate, unname(fitted(fit)))
  expect_match(printed(fit), "regionwest")
})

test_that("a fit computes nothing that only the summary needs", {
  expect_length(grepRaw("specification|check", fit$state), 0)
  expect_length(grepRaw("check", remove_data(fit)$state), 1)
})

test_that("confint, tidy and the summary agree", {
  expect_equal(rownames(confint(fit, "b")), "b")
  table <- tidy(fit, conf.int = TRUE)
  expect_equal(table$std.error, unname(se(fit)))
  expect_equal(table$conf.low, unname(confint(fit)[, 1]))
  # With 400 rows, any reference distribution is nearly Gaussian.
  expect_equal(confint(fit, level = 0.9), confint.default(fit, level = 0.9), tolerance = 0.01)
  found <- summary(fit)
  columns <- c("estimate", "std.error", "statistic", "p.value")
  expect_equal(coef(found), as.matrix(table[columns]), ignore_attr = TRUE)
  expect_equal(found$r.squared, 1 - mean(residuals(fit)^2) / mean((d$y - mean(d$y))^2))
  expect_equal(glance(fit)$r.squared, found$r.squared)
  expect_match(printed(found), "Index .* Monotonicity directions.* Link")
  clustered <- update(fit, cluster = firm)
  expect_true(all(confint(clustered)[, 2] > coef(clustered) + qnorm(0.975) * se(clustered)))
})

test_that("intervals nest, and prediction intervals cover new rows", {
  new <- simulate_rows(2000)
  mean <- predict(fit, new, interval = "confidence", se.fit = TRUE)
  single <- predict(fit, new, interval = "prediction", level = 0.9)
  expect_equal(mean$fit[, "upr"], predict(fit, new) + qnorm(0.975) * mean$se.fit, tolerance = 0.01)
  expect_true(all(predict(fit, new, interval = "prediction")[, "lwr"] < mean$fit[, "lwr"]))
  expect_equal(mean(new$y > single[, "lwr"] & new$y < single[, "upr"]), 0.9, tolerance = 0.1)
  expect_equal(predict(fit, interval = "confidence"), predict(fit, d, interval = "confidence"))
  expect_refusal(predict(update(fit, event ~ .), interval = "prediction"), "two-valued")
  expect_refusal(predict(fit, new, interval = "confidence", level = 95), "level")
})

test_that("withheld standard errors are NA, with a warning wherever they are asked for", {
  margin <- update(fit, method = "margin", C = 1)
  expect_match(margin$reasons, "bootstrap")
  errors <- list(
    vcov, confint, function(x) coef(summary(x))[, 2], function(x) tidy(x)$std.error,
    function(x) marginal_effects(x)$std.error, function(x) link_curve(x)$std.error,
    function(x) predict(x, d, se.fit = TRUE)$se.fit, function(x) anova(x)[[3]],
    function(x) augment(x, se_fit = TRUE)$.se.fit
  )
  for (ask in errors) {
    expect_warning(found <- ask(margin), "bootstrap", class = "simstat_inference_warning")
    expect_true(all(is.na(found)))
    expect_true(all(is.finite(expect_silent(ask(fit)))))
  }
  expect_silent(list(coef(margin), predict(margin, d), glance(margin)))
})

test_that("the warning is about the errors asked for, and not about exact coefficients", {
  model <- simfit(y ~ a + b + single, transform(d, single = seq_len(400) == 7))
  expect_warning(confint(model), "for singleTRUE", class = "simstat_inference_warning")
  expect_silent(confint(model, "a"))
  expect_silent(summary(simfit(y ~ a + b + I(2 * b), d, normalize = "a")))
  expect_silent(tidy(simfit(y ~ b, d)))
})

test_that("marginal effects are the changes in the predictions", {
  d$big <- d$size > 1
  d$day <- as.Date("2020-01-01") + round(50 * d$b)
  model <- simfit(y ~ poly(a, 2) + day + log(size) * region + big + factor(event), d)
  at <- function(...) mean(predict(model, transform(d, ...)))
  h <- 1e-4
  expected <- c(
    a = (at(a = a + h) - at(a = a - h)) / (2 * h), day = (at(day = day + h) - at()) / h,
    size = (at(size = size + h) - at(size = size - h)) / (2 * h),
    regionsouth = at(region = "south") - at(region = "north"),
    regionwest = at(region = "west") - at(region = "north"),
    bigTRUE = at(big = TRUE) - at(big = FALSE),
    "factor(event)1" = at(event = 1) - at(event = 0)
  )
  effects <- marginal_effects(model)
  expect_equal(effects$term, names(expected))
  expect_equal(effects$estimate / unname(expected), rep(1, 7), tolerance = 1e-3)
  expect_equal(effects$discrete, rep(c(FALSE, TRUE), c(3, 4)))

  curved <- simfit(y ~ a + b + log(size), d)
  centre <- as.data.frame(lapply(d[c("a", "b", "size")], mean))
  slope <- link_curve(curved, predict(curved, centre, type = "index"))$slope
  expected <- slope * unname(coef(curved)) / c(1, 1, centre$size)
  expect_equal(marginal_effects(curved, "mean")$estimate, expected, tolerance = 1e-6)
})

test_that("Wald tests are the quadratic forms", {
  levels <- c("regionsouth", "regionwest")
  gap <- coef(fit)[levels] - 0.1
  statistic <- drop(gap %*% solve(vcov(fit)[levels, levels], gap))
  expect_equal(wald_test(fit, paste(levels, "= 0.1"))$statistic[[1]], statistic)
  test <- wald_test(fit, paste(levels, "= 0"))
  expect_equal(anova(fit)["region", 2:3], list(test$statistic, test$p.value), ignore_attr = TRUE)
  expect_equal(wald_test(fit, c(1, 1, 0, 0, 0), 0.1)$p.value, wald_test(fit, "a + b = 0.1")$p.value)
  expect_equal(wald_test(fit, "regionsouth = regionwest = 0")$p.value, test$p.value)
  expect_equal(wald_test(fit, "a + -b = 1e0")$p.value, wald_test(fit, "a - b = 1")$p.value)
  expect_error(wald_test(fit, diag(5)), class = "simstat_untestable_error")
})

test_that("augment lines its columns up with the data", {
  d$a[2] <- NA
  model <- simfit(full, d)
  expect_equal(augment(model)$.resid, unname(residuals(model)))
  expect_equal(augment(model, d)$.fitted, unname(predict(model, d)))
  added <- augment(model, newdata = d[1:3, ], se_fit = TRUE, interval = "confidence")
  expect_named(added, c(names(d), ".fitted", ".index", ".se.fit", ".lower", ".upper"))
})

test_that("directions have the linear fit's slopes and the true signs", {
  formula <- y ~ a + b + I(1 / size) + region
  found <- monotonicity_directions(formula, d, weights = 1 + firm %% 2)
  reference <- lm(formula, d, weights = 1 + firm %% 2)
  expect_equal(coef(found), coef(reference)[-1])
  expect_equal(found$constraints, c(a = 1, b = -1, size = 1, region = 0))
  expect_equal(tidy(found, conf.int = TRUE)$verdict, c(1, -1, -1, 0, 0))
  expect_gt(required_nobs(found, 0.01), required_nobs(found, 0.1))
  expect_match(printed(found), "decreasing")
  expect_equal(monotonicity_directions(fit)$table, monotonicity_directions(full, d)$table)
  skip_if_not_installed("sandwich")
  expect_equal(vcov(found), sandwich::vcovHC(reference)[-1, -1])
})

test_that("each plot draws on the axes that it should", {
  withr::local_pdf(NULL)
  spans <- function(x) par("usr")[1] <= min(x) && max(x) <= par("usr")[2]
  for (which in c("link", "residuals", "spread")) {
    plot(fit, which, main = "Title", xlab = "mine")
    expect_true(spans(fit$index))
  }
  margins <- par("mai")
  plot(fit, "directions")
  expect_equal(par("mai"), margins)
  expect_silent(plot(fit, "qq"))
  expect_silent(plot(update(fit, event ~ ., weights = size)))
  expect_silent(plot(remove_data(fit)))
  plot(update(fit, C = c(1, 10)), "tuning")
  expect_true(par("xlog"))
  expect_refusal(plot(fit, "tuning"), "no search")
})
