# ggplot2 evaluates this pronoun in each layer's data.
utils::globalVariables(".data")

#' @exportS3Method ggplot2::autoplot
autoplot.simfit <- function(object, which = PANEL_PLOTS, level = 0.95, ..., variable = NULL,
                            by = NULL, simultaneous = FALSE) {
  check_dots("autoplot", ...)
  which <- one_of(which, PANEL_PLOTS)
  check_plot_arguments(which, variable, by, simultaneous)
  panels <- panels_of(object, which, level, variable, by, simultaneous)
  panels <- of_one_kind(panels, chosen = !is.null(variable))
  first <- panels[[1]]
  groups <- levels(first$curve$group %||% first$bars$group)
  plot <- ggplot2::ggplot() + ggplot2::labs(x = first$xlab, y = first$ylab, caption = first$caption)
  if (isTRUE(first$zero)) plot <- plot + ggplot2::geom_hline(yintercept = 0, linewidth = 0.3)
  if (length(groups)) {
    plot <- plot + ggplot2::scale_colour_manual(
      first$legend, values = group_colours(length(groups)), aesthetics = c("colour", "fill")
    )
  }
  if (length(panels) == 1) {
    return(plot + panel_layers(first) + ggplot2::coord_cartesian(ylim = y_range(first)))
  }
  plot + facets(panels, which)
}

# Facets share one kind of axis. Unless variables were `chosen`, the numbers are drawn if any.
of_one_kind <- function(panels, chosen) {
  kind <- function(x) if (is.numeric(x)) "numeric" else class(x)[1]
  kinds <- vapply(panels, function(panel) kind(panel$curve$x %||% panel$bars$x), "")
  shown <- kinds == if ("numeric" %in% kinds) "numeric" else kinds[1]
  if (!all(shown)) {
    others <- toString(vapply(panels[!shown], `[[`, "", "xlab"))
    problem <- paste0("a ggplot has one kind of axis, so ", others, " must be plotted apart")
    if (chosen) fail(problem) else message(problem)
  }
  panels[shown]
}

facets <- function(panels, which) {
  titles <- vapply(panels, `[[`, "", if (which == "terms") "ylab" else "xlab")
  layers <- Map(panel_layers, panels, lapply(titles, factor, titles))
  limits <- if (which == "effect") range(lapply(panels, y_range))
  c(layers, list(
    ggplot2::facet_wrap("panel", scales = if (which == "effect") "free_x" else "free"),
    ggplot2::coord_cartesian(ylim = limits),
    ggplot2::labs(
      x = NULL, y = if (which == "effect") panels[[1]]$ylab,
      caption = sub(".*; ", "", panels[[1]]$caption)
    )
  ))
}

panel_layers <- function(panel, title = NULL) {
  grouped <- !is.null(panel$curve$group %||% panel$bars$group)
  layer <- function(geom, data, mapping, paint, ...) {
    if (is.null(data)) {
      return(NULL)
    }
    data$panel <- title
    settings <- list(...)
    if (grouped && !is.null(paint)) {
      mapping[[paint]] <- ggplot2::aes(.data$group)[[1]]
    } else {
      settings[[paint %||% "colour"]] <- if (is.null(paint)) DATA_COLOUR else FIT_COLOUR
    }
    do.call(geom, c(list(mapping, data, na.rm = TRUE), settings))
  }
  at <- ggplot2::aes(.data$x, .data$y)
  within <- ggplot2::aes(.data$x, .data$y, ymin = .data$low, ymax = .data$high)
  dodge <- if (is.factor(panel$bars$x)) ggplot2::position_dodge(DODGE) else "identity"
  rug <- if (!is.null(panel$rug)) data.frame(x = panel$rug)
  list(
    layer(ggplot2::geom_ribbon, panel$curve, within, "fill", alpha = BAND_OPACITY),
    layer(ggplot2::geom_point, panel$points, at, NULL, size = 1, alpha = 0.7),
    layer(ggplot2::geom_line, panel$curve, at, "colour", linewidth = 0.9),
    layer(ggplot2::geom_pointrange, panel$bars, within, "colour", size = 0.3, position = dodge),
    layer(ggplot2::geom_rug, rug, ggplot2::aes(.data$x), NULL, alpha = 0.5)
  )
}
