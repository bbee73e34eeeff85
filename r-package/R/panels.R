# What the plots show, for base graphics and for ggplot2 alike. A panel has `xlab`, `ylab` and a
# `caption`, and any of:
#   curve, bars  data frames of x, y, low and high, and perhaps a group, titled `legend`
#   points       a data frame of x and y
#   rug          values of x
#   zero         whether there is a line at zero

PANEL_PLOTS <- c("link", "effect", "terms", "residuals", "spread", "qq")
# More panels than this do not fit on a page.
MAX_PANELS <- 12
# A rug of more ticks than this is a solid bar, and more quantiles than this hide one another.
RUG_TICKS <- 200
MAX_QUANTILES <- 3000
# Where rows are scarce a band can be far taller than the rest of a plot. It may stretch the axis by
# this share at each end, and is cut off there.
BAND_STRETCH <- 0.5

check_plot_arguments <- function(which, variable, by, simultaneous) {
  if (which != "effect" && !is.null(variable %||% by)) {
    fail("variable and by are for which = \"effect\"")
  }
  if (flag(simultaneous) && !which %in% c("link", "effect", "terms")) {
    fail("simultaneous is for the band of which = \"link\", \"effect\" or \"terms\"")
  }
}

panels_of <- function(fit, which, level, variable, by, simultaneous) {
  alpha_of(level)
  switch(which,
    link = list(link_panel(fit, level, simultaneous)),
    effect = effect_panels(fit, variable, by, level, simultaneous),
    terms = term_panels(fit, level, simultaneous),
    qq = list(quantile_panel(fit, level)),
    list(residual_panel(fit, level, which == "spread"))
  )
}

band <- function(x, table) {
  data.frame(x = x, y = table$estimate, low = table$conf.low, high = table$conf.high)
}

band_caption <- function(drawn, level, simultaneous, noun = "band") {
  kind <- if (simultaneous) "simultaneous" else "pointwise"
  if (all(is.na(drawn$low))) paste("no", noun) else paste0(100 * level, "% ", kind, " ", noun)
}

thinned <- function(x, count) {
  x <- sort(x)
  x[unique(round(seq(1, length(x), length.out = min(count, length(x)))))]
}

y_range <- function(panel) {
  drawn <- c(panel$curve$y, panel$points$y, unlist(panel$bars[c("y", "low", "high")]))
  ends <- range(drawn, if (isTRUE(panel$zero)) 0, finite = TRUE)
  widths <- panel$curve$high - panel$curve$low
  if (all(is.na(widths))) {
    return(ends)
  }
  # A flat curve is shown with as much of its band as is typical.
  room <- max(BAND_STRETCH * diff(ends), 2 * stats::median(widths, na.rm = TRUE))
  limits <- range(panel$curve$low, panel$curve$high, ends, finite = TRUE)
  c(max(limits[1], ends[1] - room), min(limits[2], ends[2] + room))
}

link_panel <- function(fit, level, simultaneous) {
  table <- link_curve(fit, level = level, simultaneous = simultaneous)
  data <- engine("link_points", fit = held(fit, rows = TRUE))
  curve <- band(table$index, table)
  binned <- !is.null(data[["rug"]])
  shown <- c(if (binned) "binned", if (data$partial) "partial residuals" else if (binned) "data")
  caption <- c(paste(shown, collapse = " "), band_caption(curve, level, simultaneous))
  list(
    xlab = "index", ylab = data$label, curve = curve,
    points = if (!is.null(data[["points"]])) list2DF(data$points),
    rug = if (binned) thinned(data$rug, RUG_TICKS),
    caption = paste(caption[nzchar(caption)], collapse = "; ")
  )
}

effect_panels <- function(object, variables, by, level, simultaneous) {
  fit <- held(object, rows = TRUE)
  by <- read_by(by, object)
  if (is.null(variables)) {
    variables <- engine("effect_variables", fit = fit)
    if (!all(variables %in% names(by))) variables <- setdiff(variables, names(by))
  }
  if (!length(variables) %in% seq_len(MAX_PANELS)) {
    fail("there are ", length(variables), " variables: give variable 1 to ", MAX_PANELS, " names")
  }
  lapply(variables, function(variable) {
    found <- ask_effect_curve(object, fit, variable, by, NULL, level, simultaneous)
    discrete <- found$discrete || is_text(found$x)
    label <- found$variable
    if (inherits(found$x, "difftime")) label <- sprintf("%s (%s)", label, units(found$x))
    if (!discrete && !inherits(found$x, c("Date", "POSIXct"))) found$x <- as.double(found$x)
    drawn <- band(if (discrete) in_given_order(found$x) else found$x, found$table)
    groups <- do.call(paste, c(unname(found$groups), sep = ", "))
    if (length(by)) drawn$group <- in_given_order(groups)
    seen <- object$variables[[found$variable]]
    list(
      xlab = label, ylab = paste("average", found$label), legend = toString(names(by)),
      curve = if (!discrete) drawn[order(drawn$x), ], bars = if (discrete) drawn,
      rug = if (!discrete && is.numeric(seen)) thinned(as.double(seen), RUG_TICKS),
      caption = band_caption(drawn, level, simultaneous, if (discrete) "intervals" else "band")
    )
  })
}

in_given_order <- function(x) factor(as.character(x), unique(as.character(x)))

term_panels <- function(fit, level, simultaneous) {
  found <- ask_term_curves(fit, level, simultaneous)
  parts <- split(found$table, in_given_order(found$table$term))
  unname(Map(function(part, name, df) {
    curve <- band(part$x, part)
    list(
      xlab = sub("^s[(](.*)[)]$", "\\1", name), curve = curve, zero = TRUE,
      ylab = paste0(name, if (part$outside[1]) ", outside the link" else ", in the index"),
      rug = if (!is.null(fit$model[[name]])) thinned(as.double(fit$model[[name]]), RUG_TICKS),
      caption = sprintf("%.1f df; %s", df, band_caption(curve, level, simultaneous))
    )
  }, parts, names(parts), found$df))
}

residual_panel <- function(fit, level, absolute) {
  training_frame(fit)
  found <- engine(
    "residuals", fit = held(fit, rows = TRUE), alpha = alpha_of(level), absolute = absolute
  )
  list(
    xlab = "index", ylab = if (absolute) "absolute residual" else "residual", zero = TRUE,
    points = if (!is.null(found[["points"]])) list2DF(found$points), bars = list2DF(found$bars),
    caption = paste0("binned means with ", 100 * level, "% intervals")
  )
}

quantile_panel <- function(fit, level) {
  training_frame(fit)
  count <- length(fit$residuals)
  ranks <- thinned(seq_len(count), MAX_QUANTILES)
  x <- stats::qnorm((ranks - 0.5) / count)
  tail <- (1 - level) / 2
  gaussian <- function(z) mean(fit$residuals) + stats::sd(fit$residuals) * z
  limit <- function(p) gaussian(stats::qnorm(stats::qbeta(p, ranks, count + 1 - ranks)))
  list(
    xlab = "Gaussian quantile", ylab = "residual",
    curve = data.frame(x, y = gaussian(x), low = limit(tail), high = limit(1 - tail)),
    points = data.frame(x, y = sort(unname(fit$residuals))[ranks]),
    caption = paste0(100 * level, "% range if Gaussian")
  )
}
