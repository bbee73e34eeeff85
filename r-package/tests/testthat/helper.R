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

se <- function(fit) sqrt(diag(vcov(fit)))

expect_same_fit <- function(fit, other, tolerance = 1e-7) {
  testthat::expect_equal(unname(coef(fit)), unname(coef(other)), tolerance = tolerance)
  testthat::expect_equal(unname(vcov(fit)), unname(vcov(other)), tolerance = tolerance)
}

expect_refusal <- function(call, text) {
  testthat::expect_error(call, text, fixed = TRUE, class = "simstat_value_error")
}

printed <- function(x) paste(trimws(capture.output(print(x))), collapse = " ")
