skip_if_not_installed("lmtest")
d$count <- withr::with_seed(2, rpois(400, exp(0.4 * d$a - 0.3 * d$b)))
d$cost <- withr::with_seed(2, rgamma(400, 3, 3 / exp(0.4 * d$a - 0.3 * d$b)))
fit <- simfit(full, d)

test_that("with a straight link the likelihood, influence and tests are those of glm()", {
  families <- list(y = gaussian(), event = binomial(), count = poisson(), cost = Gamma("log"))
  for (name in names(families)) {
    formula <- reformulate(c("a", "b", "region"), name)
    family <- families[[name]]
    own <- simfit(formula, d, family = family, link = "linear")
    reference <- glm(formula, family, d, control = list(epsilon = 1e-13))
    for (statistic in list(AIC, BIC, deviance, df.residual, sigma)) {
      expect_equal(statistic(own), statistic(reference), tolerance = 1e-6)
    }
    expect_equal(family(own)[c("family", "link")], family[c("family", "link")])
    expect_equal(
      predict(own, type = "link"), predict(reference, type = "link"), tolerance = 1e-5
    )
    if (name != "cost") {
      expect_equal(hatvalues(own), hatvalues(reference), tolerance = 1e-4)
      expect_equal(cooks.distance(own), cooks.distance(reference), tolerance = 1e-4)
    }
    expected <- lmtest::lrtest(reference, update(reference, . ~ . - region))
    expect_equal(lmtest::lrtest(own, "region"), expected, tolerance = 1e-5, ignore_attr = TRUE)
  }
})

test_that("a learned link counts for its degrees of freedom, and is preferred where it bends", {
  expect_equal(attr(logLik(fit), "df"), 5 - 1 + fit$link$df + 1)
  expect_lt(AIC(fit), AIC(lm(full, d)) - 10)
  expect_equal(glance(fit)$rmse, sqrt(mean(residuals(fit)^2)))
  expect_equal(glance(fit)$p.value.linear, summary(fit)$tests$pvalue[2])
})

test_that("the family's scale has the errors and limits of the response's", {
  model <- update(fit, event ~ .)
  link <- predict(model, d[1:5, ], type = "link", se.fit = TRUE, interval = "confidence")
  mean <- predict(model, d[1:5, ], se.fit = TRUE, interval = "confidence")
  expect_equal(plogis(link$fit), mean$fit)
  expect_equal(link$se.fit * dlogis(link$fit[, 1]), mean$se.fit)
})

test_that("nested fits get the larger one's test of what it adds", {
  small <- update(fit, . ~ . - region)
  expect_equal(anova(small, fit)[2, 5], anova(fit)["region", 3])
  expect_equal(anova(fit, small)[2, 5], anova(small, fit)[2, 5])
  expect_equal(anova(update(fit, link = "linear"), fit)[2, 5], glance(fit)$p.value.linear)
  tied <- simfit(y ~ I(a - b) + log(size) + region, d)
  expect_equal(anova(tied, fit)[2, 5], wald_test(fit, "a + b = 0")$p.value)
  curved <- update(fit, . ~ . - a + s(a))
  expect_equal(anova(fit, curved)[2, 5], summary(curved)$curves$pvalue_straight)
  both <- anova(small, curved)
  parts <- c(anova(curved)["region", 3], summary(curved)$curves$pvalue_straight)
  expect_equal(log(both[2, 5]), log(2 * min(parts)))
  expect_match(printed(both), "Bonferroni")
})

test_that("fits that are not nested, or not to the same rows, are refused", {
  expect_refusal(anova(simfit(y ~ a + b, d), simfit(y ~ a + size + region, d)), "special case")
  expect_refusal(anova(simfit(y ~ a + b, d[-1, ]), fit), "different rows")
  expect_refusal(anova(simfit(cost ~ a + b, d), fit), "their response")
  expect_refusal(anova(fit, fit), "same terms")
  expect_refusal(anova(fit, lm(full, d)), "link = \"linear\"")
})

test_that("the likelihood-ratio test is refused, with the reason, where it is not valid", {
  refused <- list(
    "not independent" = update(fit, cluster = firm), "maximise" = update(fit, loss = "huber"),
    "sampling weights" = update(fit, weights = size),
    "fixed effects" = update(fit, . ~ . | firm, cov_type = "HC1"),
    "over-dispersed" = update(fit, I(3 * count) ~ ., family = poisson),
    "quasi-likelihood" = update(fit, cost ~ ., family = poisson)
  )
  for (reason in names(refused)) expect_refusal(lmtest::lrtest(refused[[reason]], "region"), reason)
  expect_refusal(lmtest::lrtest(update(fit, link = "linear"), fit), "bends")
  expect_match(printed(lmtest::lrtest(fit, . ~ . - region)), "prefer Wald")
})

test_that("drop1 refits on the same rows", {
  d$b[1:20] <- NA
  model <- simfit(y ~ a + b + outside(region), d)
  table <- drop1(model)
  expect_equal(table["b", "AIC"], AIC(simfit(y ~ a + outside(region), d[-(1:20), ])))
  expect_equal(table[-1, 5], anova(model)[[3]])
  expect_equal(row.names(drop1(model, ~a, "none")), c("<none>", "a"))
})

test_that("absorbed effects are lm's dummies, centred", {
  model <- simfit(y ~ a + b | region, d, link = "linear")
  effects <- fixed_effects(model)$region
  expected <- coef(lm(y ~ a + b + region, d))[c("regionsouth", "regionwest")]
  expect_equal(unname(effects[c("south", "west")] - effects[["north"]]), unname(expected))
  expect_refusal(fixed_effects(fit), "no fixed effects")
  skip_if_not_installed("nlme")
  expect_equal(nlme::fixef(model), fixed_effects(model))
})
