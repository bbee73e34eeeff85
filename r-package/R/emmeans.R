# The methods that emmeans asks for. Its grid is of the data's own variables, and its means are on
# the family's scale, as for a glm. Absorbed fixed effects are at their average.

#' @exportS3Method emmeans::recover_data
recover_data.simfit <- function(object, data = NULL, ...) {
  if (length(traced(object)) < length(object$sources)) {
    return("every term must be made from plain columns of the data, row by row")
  }
  own <- is.null(data)
  if (own && is.null(object[["model"]])) {
    return("the training rows were removed from the fit; give them as data =")
  }
  if (own) data <- object$variables
  names <- grid_variables(object)
  # emmeans keeps the levels of a number that the formula makes a factor.
  levelled <- names %in% factor_variables(object) & vapply(data[names], is.numeric, NA)
  terms <- Map(function(name, levelled) if (levelled) call("factor", name) else name,
               lapply(names, as.name), levelled)
  # It reads the response's transformation from the call.
  call <- call("simfit", formula = call("~", object$terms[[2]], joined(terms)))
  emmeans::recover_data(
    call, one_sided_terms(joined(terms), baseenv()), NULL, data = data,
    pwts = if (own) sample_weights(object), ...
  )
}

grid_variables <- function(fit) {
  unique(unlist(fit$sources[setdiff(names(fit$sources), only_absorbed(fit$terms))]))
}

# The columns of the model frame that fixed effects read, and no other term does.
only_absorbed <- function(terms) {
  in_terms <- names(attr(terms, "dataClasses"))[rowSums(attr(terms, "factors")) > 0]
  setdiff(absorbed_columns(terms), in_terms)
}

sample_weights <- function(fit) {
  if (!is.null(fit$weights %||% fit$freq_weights)) (fit$weights %||% 1) * (fit$freq_weights %||% 1)
}

#' @exportS3Method emmeans::emm_basis
emm_basis.simfit <- function(object, trms, xlev, grid, vcov. = NULL, ...) {
  if (!is.null(vcov.)) {
    fail("vcov. would leave out the link's uncertainty; set cov_type or cluster in simfit()")
  }
  for (name in setdiff(unlist(object$sources), names(grid))) {
    training_frame(object)
    grid[[name]] <- object$variables[[name]][1]
  }
  # emmeans averages times as plain numbers.
  for (name in intersect(names(grid), names(Filter(Negate(is.factor), object$prototypes)))) {
    grid[[name]] <- restore_type(grid[[name]], object$prototypes[[name]])
  }
  joint <- joint_parameters(object)
  warn_withheld(joint$why)
  new <- new_rows(object, grid)$message
  at <- engine("linearised", fit = held(object), new = new, which = "linear", central = TRUE)
  # The first parameter is fixed at one and gives the estimates. The others give their errors.
  errors <- if (nzchar(joint$why)) NA * joint$vcov else joint$vcov
  basis <- list(
    X = cbind(at$values, at$gradients), bhat = c(1, numeric(nrow(errors))),
    V = rbind(if (nzchar(joint$why)) NA else 0, cbind(0, errors)), nbasis = matrix(NA),
    dffun = function(k, dfargs) dfargs$df, dfargs = list(df = object$df.residual),
    misc = emmeans::.std.link.labels(stats::family(object), list())
  )
  # A row that rests on an unsupported coefficient is not estimable.
  x <- if (length(joint$unsupported)) engine("matrix", fit = held(object), new = new)
  for (part in joint$unsupported) basis$X[which(x[, part$column + 1] != 0), ] <- NA
  basis
}
