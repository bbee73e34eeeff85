# A curved link, a factor, and clusters that share both a predictor and the noise.
simulate_rows <- function(n = 400, seed = 1) {
  withr::local_seed(seed)
  firm <- rep_len(1:40, n)
  d <- data.frame(
    a = rnorm(n) + rnorm(40)[firm], b = rnorm(n), size = exp(rnorm(n) / 2),
    region = factor(sample(c("north", "south", "west"), n, TRUE)), firm = firm
  )
  index <- 0.6 * d$a - 0.7 * d$b + log(d$size) + 0.5 * (d$region == "west")
  d$y <- 2 * tanh(index / 1.5) + 0.3 * (rnorm(n) + rnorm(40)[firm])
  d$event <- as.numeric(index + rlogis(n) / 2 > 0)
  d
}

d <- simulate_rows()
full <- y ~ a + b + log(size) + region

# For tests that are not about whether standard errors are withheld.
unwarned <- function(code) suppressWarnings(code, classes = "simstat_inference_warning")

se <- function(fit) sqrt(diag(unwarned(vcov(fit))))

expect_same_fit <- function(fit, other, tolerance = 1e-7) {
  testthat::expect_equal(unname(coef(fit)), unname(coef(other)), tolerance = tolerance)
  unwarned(testthat::expect_equal(unname(vcov(fit)), unname(vcov(other)), tolerance = tolerance))
}

expect_refusal <- function(call, text) {
  testthat::expect_error(call, text, fixed = TRUE, class = "simstat_value_error")
}

printed <- function(x) paste(trimws(capture.output(unwarned(print(x)))), collapse = " ")

# Whether `value`, a number or text, is anywhere in the bytes that saveRDS() would write.
holds <- function(x, value) {
  forms <- if (is.character(value)) {
    list(charToRaw(value))
  } else {
    lapply(c("big", "little"), function(endian) writeBin(value, raw(), endian = endian))
  }
  any(lengths(lapply(forms, grepRaw, serialize(x, NULL), fixed = TRUE)) > 0)
}

# The mean prediction with some variables set to other values.
mean_at <- function(fit, data, ...) {
  values <- list(...)
  for (name in names(values)) data[[name]] <- rep(values[[name]], length.out = nrow(data))
  mean(predict(fit, data))
}

# The same rows with columns of every type, ids and row names.
typed_rows <- function(seed, n = 240) {
  e <- simulate_rows(n, seed)
  withr::local_seed(seed)
  e$k <- sample(1:3, n, TRUE)
  e$count <- 40000L + sample(20000L, n, TRUE)
  e$edu <- ordered(sample(c("low", "mid", "high"), n, TRUE), c("low", "mid", "high"))
  e$text <- sample(c("p", "q", "r"), n, TRUE)
  e$u <- runif(n) > 0.4
  e$day <- as.Date("2019-01-01") + sample(1000, n, TRUE)
  e$wait <- as.difftime(rexp(n), units = "hours")
  e$id <- sprintf("person-%04d", sample(9999, n))
  e$secret <- runif(n)
  row.names(e) <- sprintf("label-%04d", seq_len(n))
  e
}
