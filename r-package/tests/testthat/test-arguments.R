fit <- simfit(full, d)

test_that("a method refuses by name an argument that it does not have", {
  directions <- monotonicity_directions(fit)
  methods <- list(summary, vcov, confint, tidy)
  for (method in methods) expect_refusal(method(directions, robust = TRUE), "'robust'")
  methods <- c(methods, predict, fitted, residuals, glance, augment, anova, model.frame)
  for (method in methods) expect_refusal(method(fit, new_data = d), "'new_data'")
  expect_refusal(summary(fit, vcov = diag(5)), "set cov_type or cluster")
  expect_refusal(lapply(list(fit), confint, cluster = ~firm), "'cluster'")
  expect_refusal(tidy(fit, exponentiate = TRUE), "exponentiate")
  expect_refusal(predict(fit, type = "terms"), "type = \"terms\"")
  expect_refusal(predict(fit, d, na.action = na.omit), "na.action")
  expect_refusal(marginal_effects(fit, dummy = "yes"), "dummy")
  expect_refusal(plot(fit, "directions", level = 0.9), "level")
  expect_refusal(wald_test(fit, diag(5)[1:3, ], 1:2), "rhs has 2 values")
})

test_that("another package may pass its own arguments, but none that would change the answer", {
  relay <- function(...) vcov(...)
  environment(relay) <- asNamespace("tools")
  expect_equal(relay(fit, verbose = FALSE, type = NULL), vcov(fit))
  expect_refusal(relay(fit, type = "HC0"), "'type'")
})

test_that("residuals are of the type asked for", {
  expect_equal(residuals(fit, type = "pearson"), d$y - fitted(fit))
  expect_refusal(residuals(update(fit, event ~ .), type = "pearson"), "type = \"pearson\"")
  expect_refusal(residuals(update(fit, weights = size), "deviance"), "type = \"deviance\"")
  expect_refusal(residuals(fit, type = "partial"), "type = \"partial\"")
})

test_that("model.matrix takes other data", {
  expect_equal(model.matrix(fit, data = d[3:4, ])[, ], model.matrix(full, d)[3:4, -1])
})

test_that("simfit's options are checked in R's terms, before they are evaluated", {
  expect_refusal(simfit(full, d, etastart = log(size)), "simfit() takes no argument 'etastart'")
  expect_refusal(monotonicity_directions(full, d, link = "spline"), "no argument 'link'")
  expect_refusal(simfit(full, d, loss = "huber", loss = "squared"), "more than once")
  expect_refusal(simfit(full, d, cov_type = "cluster"), "cluster = ~firm")
  expect_refusal(simfit(full, d, cov_type = "HC1", cluster = firm), "not \"HC1\"")
  expect_refusal(simfit(full, d, cov_type = "HAC"), "list(maxlags")
  expect_refusal(simfit(full, d, contrasts = "contr.sum"), "named by factor")
})

test_that("start reaches the engine in the coefficients' order", {
  serve <- transport()
  sent <- NULL
  withr::local_options(simstat.engine = function(request) {
    if (request$operation == "fit") sent <<- request$arguments$options$start
    serve(request)
  })
  again <- simfit(full, d, start = rev(coef(fit)))
  expect_equal(as.vector(sent), unname(coef(fit)))
  expect_equal(coef(again), coef(fit), tolerance = 1e-3)
  simfit(full, d, start = c(b = -1))
  expect_equal(as.vector(sent), c(0, -1, 0, 0, 0))
  expect_refusal(simfit(full, d, start = 1:2), "2 values for 5 coefficients")
  expect_refusal(simfit(full, d, start = c(c = 1)), "start names 'c'")
  expect_refusal(simfit(full, d, start = numeric(5)), "not all zero")
})

test_that("variance weights are off unless asked for", {
  d$y <- d$y + rev(d$b) * exp(fit$index) / 3
  plain <- simfit(full, d)
  expect_identical(coef(plain), coef(simfit(full, d, variance_weighting = FALSE)))
  expect_match(printed(summary(plain)), "Variance weights: +no")
})

test_that("a named hypothesis is matched by name", {
  expect_equal(wald_test(fit, c(b = 1, a = 2))$p.value, wald_test(fit, "2 * a + b = 0")$p.value)
})

test_that("the rows of cv's splits are counted from one, in the whole data", {
  search <- function(...) simfit(full, d, firm > 2, method = "margin", C = c(1, 10), ...)
  held_out <- d$held_out <- d$firm %% 2 == 0
  by_rows <- search(cv = list(list(which(!held_out), which(held_out))))
  by_marks <- search(validation = held_out)
  expect_equal(engine("tuning", fit = held(by_rows)), engine("tuning", fit = held(by_marks)))
  expect_refusal(search(cv = list(list(0:99, 100:199))), "counted from 1")
})

test_that("the bootstrap follows set.seed unless it has a seed of its own", {
  draw <- function(state, ...) {
    withr::local_seed(state)
    draws <- list(reps = 20, progress = FALSE, ...)
    vcov(simfit(y ~ a + b, d[1:80, ], cov_type = "bootstrap", cov_kwds = draws))
  }
  expect_identical(draw(1), draw(1))
  expect_false(identical(draw(1), draw(2)))
  expect_identical(draw(1, seed = 5), draw(2, seed = 5))
})

test_that("fitting and reporting leave R's global state alone", {
  withr::local_seed(1)
  state <- function() list(.Random.seed, options(), Sys.getenv(), Sys.getlocale(), search())
  before <- state()
  model <- simfit(y ~ a + I(b - mean(b)) + region, d, cluster = firm)
  list(summary(model), marginal_effects(model), predict(remove_data(model), d))
  expect_identical(state(), before)
})
