test_that("a term keeps what it learned from the rows", {
  terms <- alist(
    I(b - mean(b)), I(b > median(b)), I(b - mean(d$b)), cut(b, 3), I(b - b[1]), ecdf(b)(b),
    cut(b, quantile(b), include.lowest = TRUE), poly(a, b, degree = 2), log(b - min(b) + 1),
    tapply(b, firm, mean)[firm], findInterval(b, quantile(b)), scale(b, TRUE, FALSE),
    as.integer(interaction(region, b > 0)), apply(cbind(a, b), 1, max),
    model.matrix(~region)[, -1]
  )
  for (term in terms) {
    formula <- as.formula(bquote(y ~ size + .(term)))
    fit <- simfit(formula, d)
    expect_equal(model.matrix(fit), model.matrix(formula, d)[, -1], ignore_attr = "assign")
    for (rows in list(7, which(d$b > 1), 400:1)) {
      expect_equal(predict(fit, d[rows, ]), fitted(fit)[rows], label = deparse1(term))
    }
  }
  centred <- marginal_effects(simfit(y ~ a + I(b - mean(b)), d))
  expect_equal(centred, marginal_effects(simfit(y ~ a + b, d)), tolerance = 1e-6)
})

test_that("a term that needs other rows is fitted, and never predicted, in any order of the rows", {
  centre <- function(x) x - mean(x)
  cap <- function(x) pmin(x, sort(x, decreasing = TRUE)[2])
  fill <- function(x) replace(x, is.na(x), mean(x, na.rm = TRUE))
  terms <- alist(
    rank(b), cumsum(b), ave(b, firm), centre(b), cap(b), fill(gappy), c(0, diff(b)), rev(b),
    I(b * c(1, -1)), duplicated(firm), seq_along(b), poly(b, 2, simple = TRUE)
  )
  large <- simulate_rows(2400)
  for (e in list(d[order(d$b), ], large)) {
    e$gappy <- replace(e$b, 99, NA)
    for (term in terms) {
      fit <- simfit(as.formula(bquote(y ~ a + .(term))), e)
      expect_refusal(predict(fit, e), "depends on other rows")
    }
  }
  ranked <- simfit(y ~ a + rank(b), d)
  expect_same_fit(ranked, simfit(y ~ a + r, transform(d, r = rank(b))))
  expect_equal(marginal_effects(ranked)$term, c("a", "rank(b)"))
  both <- marginal_effects(simfit(y ~ a + b + rank(b), d))
  expect_equal(is.na(both$estimate[1:2]), c(FALSE, TRUE))
})

test_that("a function is judged by what it does, and not by its name", {
  log <- function(x) x - mean(x)
  expect_refusal(predict(simfit(y ~ a + log(b), d), d), "depends on other rows")
})

test_that("a version 1 fit refuses to predict a term that needs other rows", {
  fit <- readRDS(test_path("fixtures", "fits-v1.rds"))$fits$clustered
  attr(fit$terms, "predvars")[[5]] <- quote(log(size / mean(size)))
  expect_refusal(predict(fit, d[1, ]), "depends on other rows")
  expect_refusal(predict(remove_data(fit), d[1, ]), "depends on other rows")
})

test_that("later changes to the workspace do not reach a fit", {
  e <- data.table::as.data.table(d)
  power <- 2
  settings <- new.env()
  settings$shift <- 1
  bend <- function(x) (x + settings$shift)^power
  contr.mine <- function(n, ...) contr.helmert(n)
  fit <- simfit(
    y ~ a + I(b - mean(e$b)) + bend(size) + I(firm^power) + region, e,
    contrasts = list(region = "contr.mine")
  )
  before <- list(predict(fit, d), marginal_effects(fit), vcov(fit), model.matrix(fit))
  data.table::set(e, 1:200, c("a", "b", "size"), 5)
  power <- settings$shift <- 3
  bend <- contr.mine <- sqrt
  expect_equal(list(predict(fit, d), marginal_effects(fit), vcov(fit), model.matrix(fit)), before)
  outside <- simfit(y ~ a + d$b, d)
  expect_refusal(predict(outside, d[400:1, ]), "outside newdata")
})

test_that("remove_data forgets ids, closures' surroundings and the values in the call", {
  make <- function(private) {
    code <- parse(text = "'person-1'; function(x) x * inner(k)", keep.source = TRUE)
    k <- 2
    inner <- function(x) if (x > 0) inner(x - 1) + 1 else 0
    twice <- eval(code)
    ids <- private$id[1:2]
    do.call(simfit, list(
      y ~ a + twice(b) + I(substring(id, 8) > "3") + region, private,
      subset = bquote(!id %in% .(ids) & id != .(as.character(ids[1])) & region != "person-land"),
      cluster = ~firm
    ))
  }
  environment(make) <- globalenv()
  e <- transform(d, id = factor(paste0("person-", 1:400)))
  levels(e$region)[1] <- "person-land"
  fit <- make(e)
  small <- remove_data(fit)
  expect_false(holds(small, "person-") || holds(small, e$b[9]))
  expect_equal(predict(small, e[names(fitted(fit)), ]), fitted(fit))
  expect_equal(remove_data(small), small)
})

test_that("a function keeps all that it takes from where it was made", {
  make <- function(k, ...) {
    private <- d
    function(x) {
      k <- k + 1
      private <- log(x, ...)
      private^k
    }
  }
  for (bend in list(make(2), make(2, base = 3), splinefun(c(0, 1, 9), c(-1, 1, 3)))) {
    fit <- simfit(y ~ a + bend(size), d)
    small <- unserialize(serialize(remove_data(fit), NULL))
    expect_equal(predict(small, d), fitted(fit))
    expect_false(holds(small, d$b[9]))
  }
})

test_that("remove_data refuses a term that cannot do without the rows", {
  share <- ecdf(d$b)
  expect_refusal(remove_data(simfit(y ~ a + share(b), d)), "share in the formula holds 400")
  expect_refusal(remove_data(simfit(y ~ a + ecdf(b)(b), d)), "ecdf(b)(b)")
  e <- d
  centre <- function(x) x - mean(e$b)
  expect_refusal(remove_data(simfit(y ~ a + centre(b), d)), "centre")
})

test_that("a matrix's columns are matched by name", {
  x <- as.matrix(d[c("a", "b")])
  fit <- simfit(d$y ~ x)
  expect_equal(unname(predict(fit, list(x = x[, 2:1]))), unname(fitted(fit)))
  expect_refusal(predict(fit, list(x = cbind(x, 1))), "3 columns")
})
