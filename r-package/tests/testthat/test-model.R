# Fits with families, offsets, curves, outside terms, fixed effects and instruments.
e <- withr::with_seed(3, {
  e <- transform(d, z = rnorm(400), treat = rbinom(400, 1, 0.5), noise = rnorm(400))
  e <- transform(e, educ = z + noise / 2 + rnorm(400), year = sample(2001:2004, 400, TRUE))
  transform(e,
    count = rpois(400, 2 * size * exp((a - b) / 3)), fails = rpois(400, 2),
    cost = rgamma(400, 4, 4 / exp((a - b) / 3)),
    wage = tanh((a + b^2 / 2 + educ / 2) / 2) + 0.3 * treat + noise / 4
  )
})

# The index is normalised, but a term outside the link is in the units of glm's.
expect_like_glm <- function(fit, reference, bread = sandwich::bread(reference)) {
  testthat::expect_equal(fitted(fit), fitted(reference), tolerance = 1e-6)
  new <- transform(e[1:5, ], size = 1:5)
  expected <- predict(reference, new, type = "response")
  testthat::expect_equal(predict(fit, new), expected, tolerance = 1e-6)
  testthat::expect_equal(coef(fit)[["treat"]], coef(reference)[["treat"]], tolerance = 1e-6)
  robust <- sandwich::sandwich(reference, bread)["treat", "treat"]
  testthat::expect_equal(vcov(fit)["treat", "treat"] / robust, 1, tolerance = 1e-6)
}
exact <- glm.control(1e-14, 100)
straight <- function(...) simfit(..., data = e, link = "linear", cov_type = "HC0")

test_that("with a straight link each family is glm's, with its offset", {
  rate <- glm(count ~ a + b + treat, poisson, e, offset = log(size), control = exact)
  counts <- count ~ a + b + outside(treat)
  expect_like_glm(straight(update(counts, . ~ . + offset(log(size))), family = poisson), rate)
  expect_like_glm(straight(counts, family = "quasipoisson", offset = log(size)), rate)
  expect_like_glm(straight(counts, family = poisson(), exposure = size), rate)
  costs <- glm(cost ~ a + b + treat, Gamma("log"), e, control = exact)
  # The log is not the gamma's canonical link, and the fit uses the observed information.
  observed <- crossprod(model.matrix(costs) * sqrt(e$cost / fitted(costs))) / 400
  bread <- solve(observed) * mean(residuals(costs, "working")^2)
  expect_like_glm(straight(cost ~ a + b + outside(treat), family = Gamma), costs, bread)
  tried <- e[e$count + e$fails > 0, ]
  shares <- glm(cbind(count, fails) ~ a + b + treat, binomial, tried, control = exact)
  expect_like_glm(straight(cbind(count, fails) ~ a + b + outside(treat)), shares)
})

test_that("a term outside a straight link has its coefficient in lm, after the index's", {
  fit <- straight(wage ~ outside(treat + region) + a + b)
  reference <- lm(wage ~ a + b + treat + region, e)
  expect_equal(names(coef(fit)), names(coef(reference))[-1])
  expect_equal(coef(fit)[3:5], coef(reference)[4:6], tolerance = 1e-7)
  expect_equal(model.matrix(fit)[, ], model.matrix(reference)[, -1])
  expect_match(printed(fit), "Outside the link: treat")
})

test_that("absorbed effects are dummies, and singletons are left out everywhere", {
  e$firm[c(4, 8)] <- c(101, 102)
  fit <- simfit(wage ~ a + b | firm + year, e, link = "linear", na.action = na.exclude)
  reference <- lm(wage ~ a + b + factor(firm) + factor(year), e[-c(4, 8), ])
  expect_equal(nobs(fit), 398)
  expect_equal(row.names(model.frame(fit)), names(fitted(reference)))
  expect_equal(unname(which(is.na(residuals(fit)))), c(4, 8))
  expect_equal(na.omit(fitted(fit)), fitted(reference), tolerance = 1e-6, ignore_attr = TRUE)
  expect_equal(predict(fit, e), fitted(fit))
  expect_equal(colnames(model.matrix(fit, e[1:2, ])), c("a", "b"))
  expect_same_fit(update(fit, cluster = ~firm), fit)
  expect_refusal(predict(fit, transform(e, year = 1999)), "'year' has the level '1999'")
})

test_that("an instrumented straight fit has the ratios of two-stage least squares", {
  fit <- straight(wage ~ a + treat | educ ~ z)
  second <- coef(lm(wage ~ a + treat + fitted(lm(educ ~ a + treat + z, e)), e))[-1]
  expect_equal(unname(coef(fit) / coef(fit)[1]), unname(second / second[1]), tolerance = 1e-6)
  expect_equal(predict(fit, e[c("a", "treat", "educ")]), fitted(fit))
})

everything <- wage ~ a + s(b) + outside(treat) + offset(size / 50) | firm | educ ~ z
fit <- simfit(everything, e)

test_that("coefficients leave out curves, and effects are slopes of the predictions", {
  expect_named(coef(fit), c("a", "educ", "treat"))
  expect_equal(formula(fit), everything)
  expect_match(printed(fit), "Curves in the index: s(b)", fixed = TRUE)
  fit <- update(fit, . ~ . - educ)
  effects <- marginal_effects(fit)
  effects <- setNames(effects$estimate, effects$term)
  # A curve may turn a corner where the data end, so the steps stay within them.
  high <- transform(e, b = pmin(b + 1e-5, max(b)))
  low <- transform(e, b = pmax(b - 1e-5, min(b)))
  slope <- mean((predict(fit, high) - predict(fit, low)) / (high$b - low$b))
  expect_equal(effects[["b"]], slope, tolerance = 1e-4)
  expect_equal(effects[["treat"]], coef(fit)[["treat"]])
})

test_that("sandwich finds clusters that a formula names", {
  expect_equal(sandwich::vcovCL(fit, cluster = ~year), sandwich::vcovCL(fit, cluster = e$year))
})

test_that("update keeps the parts that it is not given", {
  expect_same_fit(
    update(fit, . ~ . - s(b) - treat), simfit(wage ~ a + offset(size / 50) | firm | educ ~ z, e)
  )
  call <- update(fit, . ~ . | 0, weights = ~size, evaluate = FALSE)
  expect_equal(deparse1(call$formula), sub(" | firm", "", deparse1(everything), fixed = TRUE))
  expect_equal(call$weights, quote(~size))
  expect_equal(coef(update(fit, start = coef(fit))), coef(fit), tolerance = 1e-3)
})

test_that("a fit predicts once saved, and keeps no row once its data is removed", {
  e$id <- sprintf("unit-%03d", replace(e$firm, 6, 777))
  whole <- simfit(wage ~ s(b) + outside(treat) | id | educ ~ z, e)
  lean <- remove_data(whole)
  expect_true(holds(whole, e$z[9]) && holds(whole, "unit-777"))
  expect_false(holds(lean, e$z[9]) || holds(lean, e$b[9]) || holds(lean, "unit-777"))
  file <- withr::local_tempfile()
  for (kept in list(whole, lean)) {
    saveRDS(kept, file)
    expect_equal(predict(readRDS(file), e[1:5, ]), fitted(whole)[1:5])
  }
  expect_equal(deparse1(formula(lean)), deparse1(formula(whole)))
})

test_that("an index of curves alone has no coefficients", {
  curves <- simfit(wage ~ s(a) + s(b), e)
  expect_no_warning(expect_equal(dim(vcov(curves)), c(0, 0)))
  expect_equal(dim(model.matrix(curves)), c(400, 0))
})

test_that("a link may fall", {
  e$u <- (e$a - e$b)^2 + e$noise / 4
  fit <- simfit(u ~ a + b, e, monotone = FALSE, normalize = "norm")
  expect_equal(abs(unname(coef(fit))), rep(sqrt(0.5), 2), tolerance = 0.02)
  expect_lt(sd(residuals(fit)), 0.35)
})

test_that("residuals of another type are not passed off as the response's", {
  expect_refusal(residuals(straight(count ~ a + b, family = poisson), "pearson"), "\"pearson\"")
})
