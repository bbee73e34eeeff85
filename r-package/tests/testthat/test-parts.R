# The rows and columns that a formula of several parts gives, before anything is fitted.
e <- withr::with_seed(2, transform(d,
  z = rnorm(400), treat = rbinom(400, 1, 0.5), year = sample(2001:2003, 400, TRUE),
  count = rpois(400, size * exp(a / 2)), fails = rpois(400, 1), site = paste(region)
))
e$educ <- e$z + rev(e$b)

rows_for <- function(formula, data = e, family = "auto", ...) {
  prepare(formula, data, as.list(substitute(list(...)))[-1], na.omit, NULL, list(), FALSE, family)
}
columns_for <- function(rows, data) unname(new_rows(rows, data)$message$x[, -1, drop = FALSE])

test_that("the columns stand in the model's order, under the names that they have inside", {
  formula <- y ~ outside(treat * site) + offset(b) + s(a, shape = "increasing") + size | firm^year
  rows <- rows_for(formula, family = "gaussian")$rows
  expect_equal(rows$column_names, c(
    "s(a)", "size", colnames(model.matrix(~ treat * site, e))[-1], "offset(b)", "firm:year"
  ))
  kept <- e[-rows$na.action, ]
  cells <- as.integer(droplevels(interaction(kept$year, kept$firm))) - 1
  expected <- cbind(kept$a, kept$size, model.matrix(~ treat * site, kept)[, -1], kept$b, cells)
  expect_equal(columns_for(rows, kept), unname(expected))
  expect_equal(columns_for(rows, kept[7, ]), unname(expected[7, , drop = FALSE]))
  expect_equal(labels(rows$terms), c("s(a)", "size", "treat", "site", "treat:site"))
  expect_equal(model.offset(rows$model), kept$b)
  expect_equal(written_formula(rows$terms)[[3]], quote(
    outside(treat * site) + offset(b) + s(a, shape = "increasing") + size | firm^year
  ))
})

test_that("nothing else called s or outside disturbs the formula", {
  s <- outside <- function(...) stop("called")
  expect_equal(rows_for(y ~ s(a) + outside(b))$rows$column_names, c("s(a)", "b"))
  s <- e$size
  rows <- rows_for(y ~ s(s) + mgcv::s(a) + outside(s(b)))$rows
  expect_equal(columns_for(rows, list(s = 2, a = 3, b = 4)), cbind(2, 3, 4))
  expect_false(any(c("s", "outside") %in% getNamespaceExports("simstat")))
})

test_that("a curve's argument keeps what it learned from the fit's rows", {
  rows <- rows_for(y ~ s(a - mean(a)) + outside(s(scale(b))) + offset(size / sd(size)))$rows
  expected <- cbind(e$a - mean(e$a), scale(e$b), e$size / sd(e$size))
  expect_equal(columns_for(rows, e[3:4, ]), expected[3:4, ])
})

test_that("a dot leaves out the columns that have another part", {
  few <- e[c("y", "a", "b", "size", "treat", "firm", "educ", "z")]
  rows <- rows_for(y ~ . + s(a) + outside(treat) | firm | educ ~ z, few)$rows
  expect_equal(rows$column_names, c("b", "size", "s(a)", "educ", "treat", "firm"))
  expect_false("." %in% all.vars(written_formula(rows$terms)))
})

test_that("offset and exposure are evaluated again in new data", {
  for (rows in list(
    rows_for(count ~ a, offset = log(size)), rows_for(count ~ a, offset = ~ log(size)),
    rows_for(count ~ a, family = "poisson", exposure = size),
    rows_for(count ~ a, family = "poisson", exposure = "size")
  )) {
    expect_equal(columns_for(rows$rows, data.frame(a = 1, size = 5)), cbind(1, log(5)))
    expect_refusal(columns_for(rows$rows, data.frame(a = 1)), "no column 'size'")
  }
  expect_equal(rows$rows$column_names, c("a", "exposure(size)"))
  expect_refusal(columns_for(rows$rows, data.frame(a = 1, size = 1:0)), "is not in row 2")
  expect_refusal(columns_for(rows_for(y ~ a, offset = e$b)$rows, e[1:2, ]), "outside newdata")
  values <- do.call(rows_for, list(y ~ a, offset = e$b))$rows
  expect_refusal(columns_for(values, e), "no column 'given offset'")
  e$size[12] <- -1
  expect_refusal(simfit(count ~ a, e, family = poisson, exposure = size), "is not in row 12")
  expect_refusal(simfit(y ~ a + b, e, exposure = exp(b)), "exposure multiplies the mean")
  expect_refusal(simfit(y ~ a + offset(b), e, offset = b), "given twice")
  expect_refusal(simfit(y ~ a, e, offset = site), "offset must be numeric")
})

test_that("a family is named as in glm(), and any link but its own is refused", {
  for (family in list("poisson", "quasipoisson", poisson, poisson(), quasipoisson)) {
    expect_equal(read_family(family), "poisson")
  }
  for (family in list("Gamma", "gamma", Gamma, Gamma(link = "log"))) {
    expect_equal(read_family(family), "gamma")
  }
  expect_equal(read_family(Gamma(), quote(Gamma())), "gamma")
  expect_equal(read_family(quasibinomial()), "binomial")
  expect_refusal(simfit(size ~ a, e, family = Gamma("inverse")), "link \"inverse\"")
  expect_refusal(simfit(event ~ a, e, family = binomial("probit")), "link \"probit\"")
  expect_refusal(simfit(size ~ a, e, family = inverse.gaussian), "inverse.gaussian is not")
  expect_refusal(simfit(size ~ a, e, family = gamma), "family must be")
})

test_that("a response outside the family's range is named by its row", {
  e$a[1:3] <- NA
  e$count[9] <- -1
  expect_refusal(simfit(count ~ a + b, e, family = poisson), "has -1 in row 9")
  expect_refusal(simfit(count ~ a + b | firm, e, family = poisson), "has -1 in row 9")
  row.names(e) <- paste0("case", 1:400)
  expect_refusal(simfit(cbind(count, fails) ~ a + b, e), "has -1 in row case9")
  expect_refusal(simfit(cbind(fails, fails) ~ a + b, e, family = poisson), "successes")
})

test_that("idle rows are left out like incomplete ones, and their groups are not predicted", {
  e$firm[c(5, 9)] <- c(101, 102)
  e$site[5] <- "only here"
  e$count <- (e$count + 1) * (e$firm != 2)
  e$a[3] <- NA
  request <- rows_for(count ~ a + site | firm, e, "poisson", cluster = ~year, subset = firm != 1)
  rows <- request$rows
  gone <- sort(c(3, 5, 9, which(e$firm == 2)))
  expect_equal(names(rows$na.action), as.character(gone))
  expect_equal(row.names(rows$model), as.character(setdiff(which(e$firm != 1), gone)))
  expect_equal(c(rows$n_missing, rows$n_singletons, rows$n_uninformative), c(1, 2, 10))
  expect_equal(as.vector(request$groups[[1]]$values), e[row.names(rows$model), "year"])
  expect_equal(is.na(rowSums(columns_for(rows, e[4:5, ]))), c(FALSE, TRUE))
  expect_refusal(columns_for(rows, transform(e[4, ], firm = 999)), "'firm' has the level '999'")
})

test_that("ids of any type give the same effects, and stay exact", {
  codes <- e$firm - 1
  long <- bit64::as.integer64("90071992547409930") + e$firm
  ids <- list(sprintf("%02d", e$firm), factor(e$firm), as.Date("2020-01-01") + e$firm, long)
  for (id in ids) {
    e$id <- id
    rows <- rows_for(y ~ a | id, e)$rows
    expect_equal(columns_for(rows, e[41:45, ])[, 2], codes[41:45])
  }
  e$id <- as.double(e$firm) + 2^60
  expect_refusal(rows_for(y ~ a | id, e), "too long for a double")
  e$id <- haven::labelled_spss(e$firm, na_values = 2)
  expect_equal(columns_for(rows_for(y ~ a | id, e)$rows, e[1:3, ])[, 2], c(0, NA, 1))
  cells <- function(ways) do.call(rows_for, list(y ~ a, cluster = ways))$groups
  expect_equal(cells(~ firm^year), cells(~ firm:year))
  rows <- rows_for(y ~ a | firm)$rows
  expect_equal(columns_for(rows, data.frame(a = 0, firm = factor(7)))[, 2], 6)
})

test_that("a hundred thousand levels take one column", {
  many <- withr::with_seed(1, data.frame(y = rnorm(2e5), a = rnorm(2e5), id = paste0("u", 1:1e5)))
  rows <- rows_for(y ~ a | id, many)$rows
  expect_equal(dim(design_matrix(rows, rows$model)), c(2e5, 3))
  expect_equal(colnames(model.matrix(rows$terms, rows$model)), c("(Intercept)", "a"))
})

test_that("instruments decide which rows are complete, and new rows need none", {
  e$z[4] <- NA
  rows <- rows_for(y ~ a | educ ~ z + a:site, e)$rows
  expect_equal(as.vector(rows$na.action), 4)
  expect_equal(rows$instruments$names, c("z", "a:sitesouth", "a:sitewest"))
  expect_equal(columns_for(rows, data.frame(a = 1, educ = 2)), cbind(1, 2))
  expect_equal(rows_for(y ~ 1 | educ ~ z)$rows$column_names, "educ")
})

test_that("weights may be one-sided formulas", {
  rows <- rows_for(y ~ a, weights = ~size, freq_weights = ~ I(1 + treat))$rows
  expect_equal(list(rows$weights, rows$freq_weights), list(e$size, 1 + e$treat))
  expect_refusal(rows_for(y ~ a, weights = ~ size + treat), "one variable")
})

test_that("start may be coef(), or may give the curves a slope", {
  rows <- rows_for(y ~ s(a) + b + size + outside(site))$rows
  expect_equal(read_start(c(1, 2, 8, 9), rows), c(0, 1, 2))
  expect_equal(read_start(c(sitewest = 9, "s(a)" = 3), rows), c(3, 0, 0))
  expect_equal(read_start(c(3, 1, 2), rows), c(3, 1, 2))
})

test_that("a formula is updated part by part", {
  old <- y ~ s(a, shape = "increasing") + b + outside(treat + site) | firm^year | educ ~ z
  new <- function(change) deparse1(update_formula(old, change))
  main <- "y ~ s(a, shape = \"increasing\") + b + outside(treat + site)"
  expect_equal(new(~ . + size), paste(main, "+ size | firm^year | educ ~ z"))
  expect_equal(new(. ~ . | . + region), paste(main, "| firm^year + region | educ ~ z"))
  expect_equal(new(. ~ . | 0), paste(main, "| educ ~ z"))
  expect_equal(new(. ~ . | . ~ . + size), paste(main, "| firm^year | educ ~ z + size"))
  expect_equal(new(. ~ . - educ - firm^year), main)
  expect_equal(new(log(.) ~ . - s(a) - treat), "log(y) ~ b + outside(site) | firm^year | educ ~ z")
  expect_equal(deparse1(update_formula(y ~ a * b, . ~ . - a:b | firm)), "y ~ a + b | firm")
  expect_equal(deparse1(update_formula(y ~ a + b, . ~ . - b + outside(b))), "y ~ a + outside(b)")
  expect_equal(deparse1(update_formula(y ~ a + offset(b), . ~ . - offset(b))), "y ~ a")
})

test_that("what the notation cannot mean is refused, with the reason", {
  refused <- list(
    "no argument 'k'" = y ~ s(a, k = 5), "takes one variable" = y ~ s(a, b),
    "the shape of s(a)" = y ~ s(a, shape = "convex"), "one column of numbers" = y ~ s(region),
    "part of an interaction" = y ~ s(a):b, "a term of its own" = y ~ b + log(s(size)),
    "twice" = y ~ a + s(a), "in one outside()" = y ~ a + outside(treat):b,
    "both inside and outside" = y ~ a + b + outside(b),
    "'size' is both" = y ~ log(size) + outside(size), "no term left in the index" = y ~ outside(a),
    "varying slopes" = y ~ a | firm[b], "not a fixed effect" = y ~ a | firm * year,
    "then any fixed effects" = y ~ a | firm | year, "then any fixed effects" = y ~ educ ~ z,
    "is in brackets" = y ~ (a | firm) + b, "instruments come last" = y ~ a + (educ ~ z),
    "too few instruments" = y ~ a | educ + b ~ z, "also a regressor" = y ~ a | educ ~ a + z,
    "a factor with 2 columns" = y ~ a | site ~ z + b, "first stage is linear" = y ~ a | educ ~ s(z),
    "not exogenous" = y ~ a + I(educ^2) | educ ~ z, "cannot be outside" = y ~ a | outside(educ) ~ z,
    "among the predictors" = y ~ a | y, "among the instruments" = y ~ a | educ ~ y
  )
  for (j in seq_along(refused)) expect_refusal(simfit(refused[[j]], e), names(refused)[j])
})
