# The warning for standard errors that were asked for and withheld.

# So many names say which estimates are meant; more only fill the screen.
MAX_NAMED <- 5

# `reasons` is empty text for an estimate that has its error. It may be named by estimate.
warn_withheld <- function(reasons) {
  reasons <- reasons[nzchar(reasons) & !is.na(reasons)]
  lines <- vapply(unique(reasons), function(reason) {
    names <- names(reasons)[reasons == reason]
    listed <- length(names) %in% seq_len(MAX_NAMED) && all(nzchar(names))
    paste0("no standard errors", if (listed) paste0(" for ", toString(names)), ": ",
           in_r_words(reason))
  }, "")
  if (length(lines)) warn(paste(lines, collapse = "\n"), "simstat_inference_warning")
}

# Nothing is withheld from a coefficient that is aliased, or that the normalisation fixes exactly.
withheld_reasons <- function(fit) {
  estimated <- !is.na(fit$coefficients)
  exact <- !estimated | sum(estimated) == 1 | names(estimated) == fit$normalize
  replace(fit$reasons, exact, "")
}

warn_coefficients <- function(fit, which = TRUE) warn_withheld(withheld_reasons(fit)[which])
