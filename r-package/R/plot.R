#' Plot a single-index fit
#'
#' `plot()` draws with base graphics. `ggplot2::autoplot()` takes the same arguments, apart from the
#' graphical parameters, and returns a ggplot of any kind but `"directions"` and `"tuning"`.
#'
#' @param x A fit from [simfit()], or the result of [monotonicity_directions()].
#' @param which One of:
#'   \describe{
#'     \item{`"link"`}{The link over the whole fitted range, its band and the data, in bins if they
#'       are many or two-valued. Where terms are added to the link, the data are net of them.}
#'     \item{`"effect"`}{The response along a variable, averaged over the rows: [effect_curve()].}
#'     \item{`"terms"`}{Each `s()` term: [term_curves()].}
#'     \item{`"directions"`}{Each predictor's linear and checked slope, and the verdict.}
#'     \item{`"residuals"`, `"spread"`}{The residuals and their size along the index, with binned
#'       means and their intervals.}
#'     \item{`"qq"`}{Their distribution, and its range in an independent Gaussian sample.}
#'     \item{`"tuning"`}{The margin method's validation curve.}
#'   }
#' @param level The confidence level of the bands and intervals.
#' @param ... Graphical parameters for the axes and titles, such as `main` or `ylim`.
#' @param variable For `"effect"`, the variables, which get a panel each; by default all.
#' @param by For `"effect"`, groups that get a curve each, as in [marginal_effects()].
#' @param simultaneous Whether the band of the link, an effect or a term holds the whole curve at
#'   once, rather than each point of it.
#' @returns `x`, invisibly.
#' @examplesIf has_engine()
#' fit <- simfit(Ozone ~ Solar.R + s(Wind) + Temp, data = airquality)
#' plot(fit)
#' plot(fit, "effect", variable = "Temp", by = ~ Month > 7)
#' plot(fit, "terms", simultaneous = TRUE)
#' @export
plot.simfit <- function(x,
                        which = c(
                          "link", "effect", "terms", "directions", "residuals", "spread", "qq",
                          "tuning"
                        ),
                        level = 0.95, ..., variable = NULL, by = NULL, simultaneous = FALSE) {
  which <- one_of(which, eval(formals()$which))
  check_plot_arguments(which, variable, by, simultaneous)
  if (which %in% PANEL_PLOTS) {
    draw_panels(panels_of(x, which, level, variable, by, simultaneous), ...)
  } else {
    if (!missing(level)) fail("level is not for which = \"", which, "\"")
    if (which == "tuning") plot_tuning(x, ...) else plot(monotonicity_directions(x), ...)
  }
  invisible(x)
}

DATA_COLOUR <- "grey45"
FIT_COLOUR <- "#0072B2"
BAND_OPACITY <- 0.25
# The labels of more predictors than this overlap.
MAX_PREDICTORS <- 40
# Groups' points at one level are spread over this share of the space between levels.
DODGE <- 0.4

# Okabe and Ito's colours are told apart by colour-blind readers, but there are only so many.
group_colours <- function(count) {
  safe <- c(FIT_COLOUR, "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
  if (count <= length(safe)) safe[seq_len(count)] else grDevices::hcl.colors(count)
}

# Opens a plot, letting the user's graphical parameters replace ours.
axes <- function(x, y, defaults, ...) {
  given <- list(...)
  limits <- list(range(x, finite = TRUE), range(y, finite = TRUE), type = "n")
  do.call(plot, c(limits, given, defaults[setdiff(names(defaults), names(given))]), quote = TRUE)
}

draw_panels <- function(panels, ...) {
  if (length(panels) > 1) {
    old <- graphics::par(mfrow = rev(grDevices::n2mfrow(length(panels))), mar = c(4, 4, 2, 1) + 0.1)
    on.exit(graphics::par(old))
  }
  for (j in seq_along(panels)) draw_panel(panels[[j]], j == 1, ...)
}

draw_panel <- function(panel, with_legend, ...) {
  curve <- panel$curve
  bars <- panel$bars
  labels <- panel[c("xlab", "ylab")]
  groups <- levels(curve$group %||% bars$group)
  colours <- group_colours(max(length(groups), 1))
  if (is.factor(bars$x)) labels$xaxt <- "n"
  x <- if (is.factor(bars$x)) c(0.5, nlevels(bars$x) + 0.5) else curve$x %||% bars$x
  x <- c(x, panel$points$x)
  axes(x, y_range(panel), labels, ...)
  if (isTRUE(panel$zero)) graphics::abline(h = 0, col = "grey25", lwd = 0.7)
  for (k in seq_along(parts <- if (!is.null(curve)) split(curve, curve$group %||% 1))) {
    part <- parts[[k]][!is.na(parts[[k]]$low), ]
    graphics::polygon(
      c(part$x, rev(part$x)), c(part$low, rev(part$high)),
      col = grDevices::adjustcolor(colours[k], BAND_OPACITY), border = NA
    )
  }
  graphics::points(panel$points, pch = 20, col = grDevices::adjustcolor(DATA_COLOUR, 0.7))
  for (k in seq_along(parts)) graphics::lines(parts[[k]][c("x", "y")], col = colours[k], lwd = 2)
  if (!is.null(bars)) draw_bars(bars, colours)
  if (!is.null(panel$rug)) graphics::rug(panel$rug, 0.02, col = DATA_COLOUR, quiet = TRUE)
  size <- 0.8 * graphics::par("cex")
  graphics::mtext(panel$caption, line = 0.2, adj = 1, cex = size, col = DATA_COLOUR)
  if (with_legend && length(groups)) draw_legend(curve %||% bars, panel$legend, colours)
}

draw_bars <- function(bars, colours) {
  group <- as.integer(bars$group %||% 1)
  x <- bars$x
  if (is.factor(x)) {
    graphics::axis(1, seq_len(nlevels(x)), levels(x))
    x <- as.integer(x) + DODGE * (group - (length(colours) + 1) / 2) / length(colours)
  }
  graphics::segments(x, bars$low, x, bars$high, col = colours[group], lwd = 1.5)
  graphics::points(x, bars$y, pch = 19, col = colours[group])
}

# The legend goes in the corner where it covers the least of the estimates and their limits.
draw_legend <- function(drawn, title, colours) {
  at <- function(corner, plot) {
    labels <- levels(drawn$group)
    graphics::legend(corner, labels, title = title, col = colours, lwd = 2, bty = "n", plot = plot)
  }
  covered <- function(corner) {
    box <- at(corner, FALSE)$rect
    x <- as.double(drawn$x) - box$left
    if (is.factor(drawn$x)) x <- x - sign(x - box$w / 2) * DODGE / 2
    low <- pmin(drawn$y, drawn$low, na.rm = TRUE)
    high <- pmax(drawn$y, drawn$high, na.rm = TRUE)
    sum(x >= 0 & x <= box$w & low <= box$top & high >= box$top - box$h)
  }
  corners <- c("topleft", "topright", "bottomright", "bottomleft")
  at(corners[which.min(vapply(corners, covered, 0))], TRUE)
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
