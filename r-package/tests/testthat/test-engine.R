test_that("Python's errors and warnings arrive as classed conditions", {
  error <- expect_error(simfit(full, d, link = "cubic"), "link must be one of")
  expect_s3_class(error, c("simstat_value_error", "simstat_error", "error", "condition"), TRUE)
  warning <- expect_warning(model <- simfit(full, d, maxiter = 1), "did not converge")
  expect_true(all(inherits(warning, c("simstat_convergence_warning", "simstat_warning"), TRUE)))
  expect_match(printed(model), "NOT converged")
})

test_that("Ctrl-C stops a long fit, and the engine goes on working", {
  skip_on_os("windows")
  before <- simfit(full, d)
  system(sprintf("(sleep 0.5; kill -INT %d)", Sys.getpid()), wait = FALSE)
  draws <- list(reps = 20000, progress = FALSE)
  outcome <- tryCatch(
    simfit(full, d, method = "margin", C = 100, cov_type = "bootstrap", cov_kwds = draws),
    interrupt = function(condition) "interrupted"
  )
  expect_identical(outcome, "interrupted")
  expect_same_fit(simfit(full, d), before)
})

test_that("a fit survives saveRDS, in a worker that has neither the data nor this engine", {
  fit <- simfit(y ~ poly(a, 2) + b + log(size) + region, d)
  environment(fit$terms) <- globalenv()
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  cluster <- parallel::makeCluster(1)
  withr::defer(parallel::stopCluster(cluster))
  work <- function(file, new) {
    fit <- readRDS(file)
    list(simstat::marginal_effects(fit), predict(fit, new, interval = "prediction"))
  }
  environment(work) <- globalenv()
  expect_equal(parallel::clusterCall(cluster, work, file, d[1:3, ])[[1]], work(file, d[1:3, ]))
})

test_that("remove_data leaves no row behind, and keeps the summary and predictions", {
  make <- function(private, power) {
    do.call(simfit, list(y ~ a + b + I(size^power) + region, private, weights = private$size))
  }
  environment(make) <- globalenv()
  fit <- make(d, 0.5)
  small <- remove_data(fit)
  expect_true(holds(fit, d$b[9]))
  expect_false(holds(small, d$b[9]))
  expect_equal(predict(small, d, interval = "prediction"), predict(fit, interval = "prediction"))
  sections <- c("fit", "index", "directions", "link")
  expect_equal(summary(small)$tables[sections], summary(fit)$tables[sections])
  expect_match(summary(small)$tables$effects$notes, "training data")
  expect_refusal(residuals(small), "training data")
  expect_refusal(marginal_effects(small), "training data")
})

test_that("a fit saved by version 1 still works", {
  saved <- readRDS(test_path("fixtures", "fit-v1.rds"))
  for (fit in saved[c("fit", "without_data")]) {
    expect_equal(predict(fit, saved$new, interval = "confidence"), saved$predictions)
    expect_equal(coef(summary(fit))[, "Std. Error"], se(saved$fit))
  }
  expect_equal(marginal_effects(saved$fit)$estimate, saved$effects, tolerance = 1e-6)
})

test_that("a damaged fit gives a clear error", {
  fit <- simfit(y ~ a + b, d)
  fit$state <- fit$state[1:500]
  expect_refusal(predict(fit, d), "truncated or damaged")
})

test_that("the engine is never installed by name", {
  expect_refusal(install_engine("simstat"), "unrelated package")
  expect_equal(pip_source("file:///src/simstat"), "git+file:///src/simstat")
  expect_equal(pip_source("."), getwd())
})
