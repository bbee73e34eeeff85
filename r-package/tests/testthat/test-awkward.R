plain <- y ~ a + b + size
fit <- simfit(plain, d)

test_that("a tied index gives equal predictions", {
  ties <- data.frame(x = c(1, 2, 2, 2, 3), y = c(0, 5, 5, 5, 1))
  expect_equal(unname(fitted(simfit(y ~ x, ties, link = "isotonic"))), c(0, 4, 4, 4, 4))
})

test_that("near-ties give finite values and slopes", {
  curve <- unwarned(link_curve(simfit(y ~ x, data.frame(x = c(0, 0.3, 0.1 + 0.2, 1), y = 0:3))))
  expect_true(all(is.finite(c(curve$estimate, curve$slope))))
})

test_that("the order of the rows does not matter", {
  tied <- round(d[c("y", "a", "b", "size")], 1)[1:120, ]
  for (method in c("sls", "margin")) {
    sorted <- simfit(plain, tied[order(tied$y), ], method = method)
    expect_same_fit(simfit(plain, tied, method = method), sorted, 1e-6)
  }
})

test_that("units do not matter", {
  for (change in list(function(x) x * 1e-6, function(x) x * 1e6, function(x) x + 1e9)) {
    other <- simfit(plain, transform(d, a = change(a), y = change(y)))
    expect_equal(coef(other) / se(other), coef(fit) / se(fit), tolerance = 1e-4)
    expect_equal(fitted(other) - change(0), change(fitted(fit)) - change(0), tolerance = 1e-4)
  }
})

test_that("zero weights drop rows, and their levels; other bad weights are errors", {
  w <- d$w <- (d$region != "north") * d$size
  model <- simfit(full, d, weights = w)
  expect_same_fit(model, simfit(full, d[w > 0, ], weights = size))
  expect_match(printed(summary(model)), paste(sum(w == 0), "of zero weight"))
  expect_refusal(simfit(full, d, weights = -size), "negative")
  expect_refusal(simfit(full, d, weights = 0 * size), "all zero")
})

test_that("extrapolation is finite and monotone", {
  far <- data.frame(a = c(-1e9, -100, 0, 100, 1e9), b = 0, size = 1)
  expect_false(is.unsorted(predict(fit, far)))
  expect_true(all(is.finite(predict(fit, far))))
  chance <- predict(update(fit, event ~ .), far)
  expect_true(all(chance >= 0 & chance <= 1))
})

test_that("the link is monotone between knots, and its slope is its derivative", {
  model <- simfit(y ~ x, data.frame(x = 1:6, y = c(0, 0, 0, 1, 1, 1)))
  grid <- seq(min(model$index), max(model$index), length.out = 10000)
  curve <- unwarned(link_curve(model, grid))
  expect_gte(min(diff(curve$estimate)), 0)
  midpoints <- (curve$slope[-1] + curve$slope[-10000]) / 2
  expect_equal(diff(curve$estimate) / diff(grid), midpoints, tolerance = 1e-3)
})

test_that("non-finite values are refused by name", {
  expect_refusal(simfit(plain, transform(d, b = replace(b, 3, Inf))), "'b'")
  expect_refusal(simfit(plain, transform(d, y = y * 1e200)), "'y'")
  expect_refusal(predict(fit, transform(d, b = -Inf)), "'b'")
})

test_that("constant predictors are aliased, and a constant response is an error", {
  model <- simfit(y ~ a + b + size + k + label, transform(d, k = 3, label = "only"))
  expect_equal(coef(model), c(coef(fit), k = NA, labelonly = NA))
  expect_equal(predict(model, transform(d, k = 3, label = "only")), fitted(fit))
  expect_refusal(simfit(plain, transform(d, y = 2)), "constant")
})

test_that("a degenerate problem is solved", {
  copies <- data.frame(a = c(0, 1, 2), b = c(1, 0, 1), y = c(0, 1, 1))[rep(1:3, 10), ]
  model <- simfit(y ~ a + b, copies, method = "margin", C = 10)
  expect_true(model$converged)
  expect_lt(model$margin$gap, 1e-6)
})

test_that("collinear columns are NA, with no p-value or verdict", {
  model <- simfit(y ~ a + b + size + total, transform(d, total = a + b))
  expect_equal(coef(model), c(coef(fit), total = NA))
  expect_true(is.na(tidy(model)$p.value[4]))
  expect_match(monotonicity_directions(model)$reason[["total"]], "aliased")
  dummies <- model.matrix(~ region - 1, d)
  expect_equal(unname(is.na(coef(simfit(y ~ a + dummies, d)))), c(FALSE, FALSE, FALSE, TRUE))
  wide <- matrix(d$a, 16)
  model <- simfit(d$y[1:16] ~ wide, C = 1)
  expect_equal(c(model$method, length(coef(model))), c("margin", "25"))
  expect_match(printed(summary(model)), "wide25")
})

test_that("tiny samples fit or give the minimum, and shapes are kept", {
  for (n in 1:2) expect_refusal(simfit(y ~ a, d[seq_len(n), ]), "at least 3")
  for (n in 3:6) {
    model <- simfit(y ~ a, d[seq_len(n), ])
    expect_equal(c(dim(unwarned(vcov(model))), length(fitted(model))), c(1, 1, n))
    expect_equal(dim(coef(unwarned(summary(model)))), c(1, 4))
  }
  expect_equal(dim(predict(fit, d[1, ], interval = "confidence")), c(1, 3))
  expect_length(predict(fit, d[0, ]), 0)
})

test_that("the summary names a gross outlier, which Huber's loss withstands", {
  spoiled <- transform(d, y = replace(y, 17, 1e6), a = replace(a, 2, NA))
  expect_match(printed(summary(simfit(plain, spoiled))), "Row 17 dominates the variation in y")
  expect_equal(coef(simfit(plain, spoiled, loss = "huber")), coef(fit), tolerance = 0.05)
  row.names(spoiled) <- paste0("firm", 1:400)
  expect_match(printed(summary(simfit(plain, spoiled))), "Row firm17 dominates")
  far <- transform(d, b = replace(b, 5, 1e6))
  expect_match(printed(summary(simfit(plain, far))), "Row 5 dominates the variation in b")
})

test_that("NA of every type drops the row, and prediction keeps it", {
  e <- transform(d, count = firm %% 7L, flag = size > 1, text = c("p", "NA"))
  formula <- y ~ a + b + count + flag + text + region
  for (j in 1:6) e[j, c("a", "count", "flag", "text", "region", "y")[j]] <- NA
  e$b[7] <- NaN
  model <- simfit(formula, e)
  expect_same_fit(model, simfit(formula, e[-(1:7), ]))
  expect_match(printed(summary(model)), "7 incomplete")
  expect_equal(unname(which(is.na(expect_silent(predict(model, e))))), c(1:5, 7))
  expect_identical(unname(predict(fit, data.frame(a = NA, b = 1, size = 1))), NA_real_)
  expect_refusal(simfit(y ~ a + b, transform(d, b = NA)), "'b' has the most missing")
})

test_that("row names and their order are kept, and columns are matched by name", {
  rows <- d[c(7, 2, 2, 5), ]
  expect_equal(predict(fit, rev(rows)), setNames(fitted(fit)[c(7, 2, 2, 5)], row.names(rows)))
  expect_named(residuals(simfit(plain, d[400:1, ])), as.character(400:1))
  size <- 1
  expect_refusal(predict(simfit(y ~ a + size, d), data.frame(a = 1)), "no column 'size'")
})

test_that("unseen levels are errors, unused ones are ignored and rare ones resample", {
  spare <- transform(d, region = factor(region, c("east", levels(region))))
  model <- simfit(full, spare)
  expect_same_fit(model, simfit(full, d))
  expect_refusal(predict(model, transform(d, region = "east")), "'region' has the level 'east'")
  spare$region[1] <- "east"
  draws <- list(reps = 20, progress = FALSE)
  rare <- simfit(full, spare[1:100, ], method = "margin", cov_type = "bootstrap", cov_kwds = draws)
  expect_true(is.finite(se(rare)[["a"]]))
})

test_that("every coding of a two-valued response gives the same fit", {
  reference <- simfit(event ~ a + b, d)
  words <- c("no", "yes")[d$event + 1]
  codings <- list("1" = 2 * d$event - 1, "TRUE" = d$event > 0, yes = words, yes = factor(words))
  for (j in seq_along(codings)) {
    model <- simfit(choice ~ a + b, transform(d, choice = codings[[j]]))
    expect_same_fit(model, reference)
    expect_equal(model$level, names(codings)[j])
  }
  expect_match(printed(summary(model)), "Modelled level: choice = yes")
})

test_that("column types do not matter, and inputs are not modified", {
  e <- transform(d, count = firm %% 7L, flag = size > 1, text = paste(region), day = .Date(firm))
  before <- serialize(e, NULL)
  model <- simfit(y ~ a + count + flag + text + day, e, weights = size)
  numbers <- transform(e, count = count + 0, flag = flag + 0, day = firm + 0)
  expect_same_fit(model, simfit(y ~ a + count + flag + region + day, numbers, weights = size))
  summary(model)
  expect_identical(serialize(e, NULL), before)
  expect_refusal(predict(fit, transform(d, a = "1")), "'a' must hold real numbers")
})

test_that("numbers held as text never become dummies", {
  expect_refusal(simfit(y ~ a + text, transform(d, text = chartr(".", ",", b))), "'text'")
  expect_refusal(simfit(y ~ a + text, transform(d, text = c("1", "2", NA, "2"))), "'text'")
  expect_refusal(simfit(y ~ a + id, transform(d, id = paste0("id", 1:400))), "400 distinct")
  expect_length(coef(simfit(y ~ a + factor(text), transform(d, text = c("1", "2")))), 2)
})

test_that("awkward names are usable, and are never run as code", {
  names <- c("1st Flr SF", "Year Remod/Add", "gr\u00f6\u00dfe", "a_b%<i>", "stop('ran')")
  e <- setNames(transform(d[c("y", "a", "b", "size", "region")], k = d$firm), c("y", names))
  levels(e[[5]])[2] <- "stop('ran')"
  model <- simfit(y ~ ., e, normalize = "1st Flr SF")
  expect_named(coef(model), names(coef(lm(y ~ ., e)))[-1])
  expect_equal(predict(model, e), fitted(model))
  expect_equal(marginal_effects(model)$term[1:3], names[1:3])
  expect_named(monotonicity_directions(model)$constraints, names)
  expect_match(printed(summary(model)), "a_b%<i>", fixed = TRUE)
})

test_that("a design past the size limit is refused before it is built", {
  big <- data.frame(y = seq_len(30000), id = factor(rep(1:15000, 2)))
  expect_refusal(simfit(y ~ id, big), "merge rare levels")
})
