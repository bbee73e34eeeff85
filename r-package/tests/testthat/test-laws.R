# General laws, on seeded random formulas and storage types.

# One term is drawn for each of several variables.
TERMS <- list(
  b = alist(
    b, I(b - mean(b)), I(b^2 - median(b) * b), poly(b, 2), I(scale(b)^3), base::scale(b)[, 1],
    splines::ns(b, 2), pmin(b, quantile(b, 0.9)), shrink(b), I(b * power)
  ),
  size = alist(log(size), I(size / max(size)), log(size - min(size) + 1), sqrt(size):u),
  k = alist(
    factor(k), factor(k, labels = c("x", "y", "z")), relevel(factor(k), "2"), C(factor(k), sum),
    as.numeric(factor(k))
  ),
  count = alist(count, I(count * count), log(count)),
  edu = alist(edu, as.numeric(edu), I(edu >= "mid")),
  text = alist(text, I(text != "p"), toupper(text), rates[text], stats::reorder(text, y)),
  day = alist(day, as.numeric(day - min(day)), wait)
)

random_fit <- function(seed, e) {
  withr::local_seed(seed)
  terms <- lapply(sample(TERMS, 4), function(choices) choices[[sample(length(choices), 1)]])
  place <- list2env(list(e = e, power = 3, rates = c(p = 1, q = 4, r = 2)), parent = globalenv())
  eval(quote(shrink <- function(x) x / (power + abs(x))), place)
  right <- Reduce(function(left, term) call("+", left, term), terms, quote(a))
  do.call(simfit, list(as.formula(call("~", quote(y), right), place), e))
}

SEEDS <- 1:20
fits <- lapply(SEEDS, function(seed) random_fit(seed, typed_rows(seed)))

test_that("predicting any subset of the training rows gives their fitted values", {
  for (seed in SEEDS) {
    e <- typed_rows(seed)
    withr::local_seed(seed)
    subsets <- list(sample(240, 1), sample(240, 7, TRUE), which(e$k == 3 & e$edu == "high"))
    for (rows in subsets) {
      found <- predict(fits[[seed]], droplevels(e[rows, ]))
      expect_equal(unname(found), unname(fitted(fits[[seed]])[rows]), label = seed)
    }
  }
})

test_that("an effect is a difference of predictions", {
  for (seed in SEEDS) {
    e <- typed_rows(seed)
    fit <- fits[[seed]]
    effects <- unwarned(marginal_effects(fit))
    at <- function(name, value) do.call(mean_at, c(list(fit, e), setNames(list(value), name)))
    for (name in intersect(effects$term[!effects$discrete], setdiff(names(e), "k"))) {
      step <- 1e-6 * sd(as.numeric(e[[name]]))
      slope <- (at(name, e[[name]] + step) - at(name, e[[name]] - step)) / (2 * step)
      found <- effects$estimate[effects$term == name]
      expect_equal(found / slope, 1, tolerance = 5e-3, label = seed)
    }
    for (name in c("k", "edu", "text", "u")) {
      found <- effects$estimate[effects$discrete & grepl(paste0("(^|[[(])", name), effects$term)]
      if (!length(found)) next
      means <- vapply(as.list(sort(unique(e[[name]]))), at, 0, name = name)
      against <- function(j) isTRUE(all.equal(sort(means[-j] - means[j]), sort(found)))
      expect_true(any(vapply(seq_along(means), against, NA)), label = seed)
    }
  }
})

test_that("storage types change neither a fit nor its predictions", {
  labelled <- function(x) haven::labelled_spss(x, na_values = -99)
  for (seed in SEEDS) {
    e <- stored <- typed_rows(seed)
    withr::local_seed(seed)
    for (name in c("k", "count")) {
      stored[[name]] <- sample(list(as.double, bit64::as.integer64, labelled), 1)[[1]](e[[name]])
    }
    for (name in c("a", "b", "size", "y")) {
      stored[[name]] <- sample(list(I, labelled), 1)[[1]](e[[name]])
    }
    stored <- sample(list(identity, data.table::as.data.table), 1)[[1]](stored)
    other <- random_fit(seed, stored)
    expect_same_fit(other, fits[[seed]])
    expect_equal(unname(predict(other, e)), unname(fitted(other)), label = seed)
    expect_equal(unname(predict(fits[[seed]], stored)), unname(fitted(other)), label = seed)
  }
})

test_that("whatever fits, saves and loads, with its data or without", {
  for (seed in SEEDS) {
    new <- typed_rows(seed)[1:9, ]
    expected <- unwarned(predict(fits[[seed]], new, interval = "confidence"))
    for (fit in list(fits[[seed]], remove_data(fits[[seed]]))) {
      loaded <- unserialize(serialize(fit, NULL))
      expect_equal(unwarned(predict(loaded, new, interval = "confidence")), expected)
    }
  }
})

test_that("no training value or label is in the bytes of a fit without its data", {
  for (seed in SEEDS) {
    e <- typed_rows(seed)
    # The summary names a row that dominates the fit.
    e$y[5] <- 1000
    fit <- random_fit(seed, e)
    small <- remove_data(fit)
    for (value in list("person-", "label-", e$secret[9], e$a[9], e$b[9], e$size[9], e$y[9])) {
      expect_true(holds(fit, value))
      expect_false(holds(small, value), label = paste(seed, value))
    }
  }
})
