#' Plot a single-index fit
#'
#' @param x A fit from [simfit()], or the result of [monotonicity_directions()].
#' @param which `"link"`: the link, its band and the data, in bins if they are many or two-valued.
#'   `"directions"`: each predictor's linear and checked slope, and the verdict. `"residuals"` and
#'   `"spread"`: the residuals and their size, along the index. `"qq"`: their distribution.
#'   `"tuning"`: the margin method's validation curve.
#' @param level The confidence level of the link's band.
#' @param ... Graphical parameters for the axes and titles, such as `main` or `ylim`.
#' @returns `x`, invisibly.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + Wind + Temp, data = airquality)
#' plot(fit)
#' plot(fit, "directions")
#' @export
plot.simfit <- function(x, which = c("link", "directions", "residuals", "spread", "qq", "tuning"),
                        level = 0.95, ...) {
  which <- one_of(which, c("link", "directions", "residuals", "spread", "qq", "tuning"))
  if (!missing(level) && which != "link") fail("level is for the band of which = \"link\"")
  switch(which,
    link = plot_link(x, level, ...),
    directions = plot(monotonicity_directions(x), ...),
    residuals = plot_residuals(x, identity, "residual", ...),
    spread = plot_residuals(x, abs, "absolute residual", ...),
    qq = {
      stats::qqnorm(stats::residuals(x), col = DATA_COLOUR, ...)
      stats::qqline(stats::residuals(x), col = FIT_COLOUR)
    },
    tuning = plot_tuning(x, ...)
  )
  invisible(x)
}

DATA_COLOUR <- "grey45"
FIT_COLOUR <- "#0072B2"
# More points than this hide one another.
MAX_POINTS <- 3000
# The labels of more predictors than this overlap.
MAX_PREDICTORS <- 40

# Opens a plot, letting the user's graphical parameters replace ours.
axes <- function(x, y, defaults, ...) {
  given <- list(...)
  limits <- list(range(x, finite = TRUE), range(y, finite = TRUE), type = "n")
  do.call(plot, c(limits, given, defaults[setdiff(names(defaults), names(given))]), quote = TRUE)
}

bin_means <- function(fit, y) {
  sample_weight <- if (!is.null(fit$weights %||% fit$freq_weights)) {
    (fit$weights %||% 1) * (fit$freq_weights %||% 1)
  }
  engine(
    "bin_means", x = doubles(fit$index), y = doubles(y), sample_weight = doubles(sample_weight)
  )
}

shown_points <- function(fit, y) {
  if (is.null(fit$level) && length(y) <= MAX_POINTS) {
    return(list(x = fit$index, y = y, pch = 20))
  }
  c(bin_means(fit, y), pch = 1)
}

plot_link <- function(fit, level, ...) {
  curve <- link_curve(fit, level = level)
  data <- if (!is.null(fit$index)) shown_points(fit, fit$fitted.values + fit$residuals)
  label <- names(attr(fit$terms, "dataClasses"))[1]
  if (!is.null(fit$level) && all(curve$estimate >= 0 & curve$estimate <= 1)) {
    label <- sprintf("P(%s = %s)", label, fit$level)
  }
  band <- c(curve$conf.low, rev(curve$conf.high))
  axes(curve$index, c(curve$estimate, band, data$y), list(xlab = "index", ylab = label), ...)
  shade <- grDevices::adjustcolor(FIT_COLOUR, 0.25)
  graphics::polygon(c(curve$index, rev(curve$index)), band, col = shade, border = NA)
  if (!is.null(data)) graphics::points(data$x, data$y, pch = data$pch, col = DATA_COLOUR)
  graphics::lines(curve$index, curve$estimate, col = FIT_COLOUR, lwd = 2)
}

plot_residuals <- function(fit, transform, label, ...) {
  training_frame(fit)
  values <- transform(fit$residuals)
  data <- shown_points(fit, values)
  axes(data$x, c(0, data$y), list(xlab = "index", ylab = label), ...)
  graphics::abline(h = 0)
  graphics::points(data$x, data$y, pch = data$pch, col = DATA_COLOUR)
  graphics::lines(bin_means(fit, values), col = FIT_COLOUR, lwd = 2)
}

plot_tuning <- function(fit, ...) {
  curve <- engine("tuning", fit = held(fit))
  labels <- list(xlab = "C", ylab = "held-out error (normalised RMSE)", log = "x")
  axes(curve$C, curve$errors, labels, ...)
  colours <- grDevices::hcl.colors(length(curve$smoothing), "Dark 3")
  graphics::matlines(curve$C, curve$errors, type = "o", lty = 1, pch = 20, col = colours)
  graphics::abline(v = fit$margin$C, lty = 2, col = DATA_COLOUR)
  graphics::legend("top", curve$smoothing, title = "smoothing", col = colours, lty = 1, bty = "n")
}

#' @rdname plot.simfit
#' @export
plot.simdirections <- function(x, ...) {
  shown <- rank(x$table$check_pvalue, ties.method = "first") <= MAX_PREDICTORS
  table <- x$table[shown, ]
  per_sd <- function(prefix) {
    limits <- slope_limits(x, 1 - x$alpha, prefix)
    ranges <- cbind(limits$conf.low, x$table[[paste0(prefix, "coef")]], limits$conf.high) * x$sd
    ranges[shown, , drop = FALSE]
  }
  linear <- per_sd("")
  checked <- per_sd("check_")
  at <- rev(seq_len(nrow(table)))
  names_width <- min(max(graphics::strwidth(table$term, "inches")), graphics::par("fin")[1] / 3)
  old <- graphics::par(mai = graphics::par("mai") * c(1, 0, 1, 0) + c(0, names_width + 0.3, 0, 1.3))
  on.exit(graphics::par(old))
  labels <- list(xlab = "change in the response per standard deviation", ylab = "", yaxt = "n")
  axes(c(0, linear, checked), c(0.5, nrow(table) + 0.5), labels, ...)
  graphics::abline(v = 0, col = "grey80")
  draw <- function(range, y, colour, pch) {
    graphics::segments(range[, 1], y, range[, 3], y, col = colour)
    graphics::points(range[, 2], y, col = colour, pch = pch)
  }
  colours <- c("#D55E00", "grey25", FIT_COLOUR)[table$verdict + 2]
  draw(linear, at + 0.15, "grey60", 1)
  draw(checked, at - 0.15, colours, 19)
  verdicts <- c("decreasing", "none", "increasing")[table$verdict + 2]
  size <- graphics::par("cex")
  graphics::mtext(table$term, 2, 0.5, at = at, las = 1, cex = size)
  graphics::mtext(paste0(verdicts, ifelse(table$disagree, " (!)", "")), 4, 0.5,
                  at = at, las = 1, col = colours, cex = size)
  graphics::legend("bottom", c("linear fit", "nonlinear check"), pch = c(1, 19), horiz = TRUE,
                   col = c("grey60", "grey25"), bty = "n", inset = c(0, 1), xpd = TRUE)
  invisible(x)
}
