# The methods that marginaleffects asks for. simstat/r/joint.py describes the parameters.

# Two ways of averaging the same finite differences agree to about this share.
SAME_AVERAGE <- 1e-6
HELD_EFFECTS <- paste(
  "marginaleffects cannot allow for the error in absorbed fixed effects;",
  "use marginal_effects() or average_predictions()"
)

# The parameters, which set_coef() leaves in the fit.
joint_parameters <- function(model) {
  if (!is.null(model[["joint"]])) {
    return(model$joint)
  }
  joint <- engine("joint", fit = held(model))
  added <- seq_len(length(joint$values) - length(model$coefficients))
  names(joint$values) <- c(names(model$coefficients), sprintf("(link %d)", added))
  joint$free <- setdiff(seq_along(joint$values), which(is.na(model$coefficients)))
  joint$estimates <- joint$values
  joint$vcov <- tcrossprod(joint$root)
  joint
}

# marginaleffects gets standard errors by moving one parameter at a time. A non-finite response to
# such a move withholds the standard errors that depend on that parameter, and no others.
moved <- function(joint) which(joint$values != joint$estimates)

#' @exportS3Method marginaleffects::get_coef
get_coef.simfit <- function(model, ...) {
  if (!is.null(joint_test_frame())) {
    return(model$coefficients[!is.na(model$coefficients)])
  }
  joint <- joint_parameters(model)
  if (length(stand_ins <- stand_ins_for_averages(model, joint, parent.frame()))) {
    return(stand_ins)
  }
  withheld <- intersect(moved(joint), which(nzchar(model$reasons)))
  replace(joint$values, withheld, NA)[joint$free]
}

#' @exportS3Method marginaleffects::set_coef
set_coef.simfit <- function(model, coefs, ...) {
  joint <- joint_parameters(model)
  if (length(coefs) < length(joint$free) && !is.null(session$directions)) {
    joint$values <- joint$estimates + drop(session$directions %*% (coefs - 1))
  } else {
    joint$values[joint$free] <- coefs
  }
  model$joint <- joint
  free <- intersect(joint$free, seq_along(model$coefficients))
  model$coefficients[free] <- get_coef.simfit(model)[seq_along(free)]
  model
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.simfit <- function(model, vcov = NULL, type = NULL, ...) {
  if (isFALSE(vcov)) {
    return(NULL)
  }
  joint <- joint_parameters(model)
  own <- square(joint$vcov, names(joint$values))[joint$free, joint$free, drop = FALSE]
  if (is.matrix(vcov) && identical(dimnames(vcov), dimnames(own))) {
    return(vcov)
  }
  if (!is.null(vcov) && !isTRUE(vcov)) {
    fail("vcov would leave out the link's uncertainty; set cov_type or cluster in simfit()")
  }
  if (!is.null(test <- joint_test_frame())) {
    return(joint_test_vcov(model, joint, test$joint_index, test$hypothesis %||% 0))
  }
  if (identical(sys.function(sys.parent()), marginaleffects::hypotheses) && !is.null(model$vcov)) {
    # A rival optimum can differ more in its coefficients than in its predictions.
    known <- names(which(!is.na(diag(model$vcov))))
    own[known, known] <- model$vcov[known, known]
  }
  # There is a `type` unless the hypothesis is about the coefficients.
  why <- c(
    joint$why, if (identical(type, "index")) joint$index_why,
    if (joint$absorbed && !is.null(type) && type != "index") HELD_EFFECTS
  )
  warn_withheld(utils::head(why[nzchar(why)], 1))
  if (!any(nzchar(why))) own
}

# The frame of hypotheses(joint = ), if that called the generic whose method calls this. It would
# test the added parameters along with the coefficients, and tells the methods nothing.
joint_test_frame <- function() {
  frame <- parent.frame(2)
  if (identical(topenv(frame), asNamespace("marginaleffects")) && !is.null(frame$joint_index)) frame
}

# The covariance under which that test is wald_test()'s, whose refusals it shares.
joint_test_vcov <- function(model, joint, chosen, values) {
  free <- !is.na(model$coefficients)
  names <- names(free)[free]
  if (!is.character(chosen)) chosen <- names[chosen]
  if (!length(chosen)) fail("joint matches none of the coefficients")
  wald_test(model, square(diag(length(chosen)), chosen), values)
  # A test of zero does not depend on the normalisation, and leaves out its error.
  cov <- if (all(values == 0)) joint$null_vcov %||% model$vcov else model$vcov
  cov <- square(cov, names(free))[free, free, drop = FALSE]
  replace(cov, is.na(cov), 0)
}

#' @exportS3Method marginaleffects::get_predict
get_predict.simfit <- function(model, newdata = model$variables, type = "response", mfx = NULL,
                               ...) {
  which <- PREDICTION_TYPES[[one_of(type, names(PREDICTION_TYPES))]]
  joint <- model[["joint"]]
  new <- if (is.null(joint)) new_rows(model, newdata)$message
  estimate <- if (is.null(joint)) {
    engine("predict", fit = held(model), new = new, which = which)
  } else {
    moved_predictions(model, newdata, which)
  }
  table <- list2DF(list(rowid = newdata[["rowid"]] %||% seq_along(estimate), estimate = estimate))
  if (which == "mean" && is.null(joint) && wants_row_limits(mfx)) {
    # marginaleffects' own limits are symmetric, and would let a probability pass 0 or 1.
    alpha <- alpha_of(mfx@conf_level)
    found <- engine("intervals", fit = held(model), new = new, obs = FALSE, alpha = alpha)
    table[c("conf.low", "conf.high")] <- list(found$limits[, 1], found$limits[, 2])
  }
  table
}

moved_predictions <- function(model, newdata, which) {
  joint <- model$joint
  at <- linearised(model, newdata, which)
  changed <- moved(joint)
  if (!length(changed)) {
    return(at$values)
  }
  steps <- joint$values - joint$estimates
  gradients <- if (length(changed) == 1) at$gradients[, changed, drop = FALSE] else at$gradients
  values <- at$values + drop(gradients %*% if (length(changed) == 1) steps[changed] else steps)
  # A contrast in a coefficient that rests on one row has no standard error. NA would not say so,
  # because marginaleffects drops the rows that have it.
  replace(values, at$unsupported, Inf)
}

# marginaleffects predicts for the same two or three sets of rows once for each parameter. They go
# to the engine only once, and their gradients are held until its call ends.
linearised <- function(model, newdata, which) {
  key <- list(model$state, which, newdata)
  for (entry in session$linearised) {
    if (identical(entry$key, key)) {
      return(entry)
    }
  }
  new <- new_rows(model, newdata)$message
  entry <- engine("linearised", fit = held(model), new = new, which = which)
  entry$key <- key
  entry$unsupported <- unsupported_contrasts(model, new, newdata[["term"]])
  home <- asNamespace("marginaleffects")
  if (!is.null(call <- Find(function(frame) identical(topenv(frame), home), sys.frames()))) {
    do.call(on.exit, list(as.call(list(forget_linearised)), add = TRUE), envir = call)
    session$linearised <- c(list(entry), utils::head(session$linearised, 2))
  }
  entry
}

forget_linearised <- function() session$linearised <- session$directions <- NULL

# marginaleffects goes through all the rows again for each parameter, and a link has dozens. But k
# averages can err in only k directions. So where `frame` is about to differentiate a few averaged
# comparisons, k of the added parameters are made to move in those directions, and are all it gets.
stand_ins_for_averages <- function(model, joint, frame) {
  added <- setdiff(joint$free, seq_along(model$coefficients))
  wanted <- if (identical(topenv(frame), asNamespace("marginaleffects"))) frame$estimates
  if (is.null(frame$hi) || !NROW(wanted) %in% seq_along(added) || !is.null(frame$hypothesis)) {
    return(NULL)
  }
  model$joint <- joint
  if (is.null(gradients <- gradients_of_averages(model, frame))) {
    return(NULL)
  }
  added <- added[seq_len(nrow(gradients))]
  directions <- joint$root %*% svd(gradients %*% joint$root)$v
  session$directions <- directions / sqrt(joint$vcov[added[1], added[1]])
  joint$values[added]
}

# NULL unless the frame's estimates prove to be averages of differences or of slopes.
gradients_of_averages <- function(model, frame) {
  wanted <- as.data.frame(frame$estimates)
  keys <- setdiff(names(wanted), "estimate")
  rows <- as.list(frame$original)
  linear <- function(variable) isTRUE(grepl("^(difference|dydx)avg", variable[["comparison"]]))
  variables <- frame$mfx@variables
  if (!"term" %in% keys || !all(keys %in% names(rows)) || !all(vapply(variables, linear, NA))) {
    return(NULL)
  }
  group <- 0
  place <- 0
  for (key in keys) {
    values <- unique(wanted[[key]])
    group <- group * length(values) + match(rows[[key]], values) - 1
    place <- place * length(values) + match(wanted[[key]], values) - 1
  }
  group <- match(group, place)
  which <- PREDICTION_TYPES[[one_of(frame$type, names(PREDICTION_TYPES))]]
  high <- linearised(model, frame$hi, which)
  low <- linearised(model, frame$lo, which)
  if (anyNA(c(group, high$values, low$values))) {
    return(NULL)
  }
  weights <- rows[["marginaleffects_wts_internal"]] %||% rep(1, length(group))
  average <- function(x) rowsum(weights * x, group) / drop(rowsum(weights, group))
  found <- drop(average(high$values - low$values))
  eps <- vapply(variables[wanted$term], function(variable) variable[["eps"]] %||% 1, 0)
  near <- function(x) abs(x - wanted$estimate) <= SAME_AVERAGE * abs(x)
  if (isTRUE(all(near(found) | near(found / eps)))) average(high$gradients - low$gradients)
}

unsupported_contrasts <- function(model, new, terms) {
  unsupported <- model$joint$unsupported
  x <- if (length(unsupported)) engine("matrix", fit = held(model), new = new)
  unlist(lapply(unsupported, function(part) {
    which(x[, part$column + 1] != 0 & terms %in% part$variables)
  }))
}

# Whether the call `mfx` is to predictions(), for single rows and under the fit's own covariance.
# It does not pass on its `vcov` and `df`, so they are read from its frame.
wants_row_limits <- function(mfx) {
  !is.null(mfx) && identical(mfx@calling_function, "predictions") && isFALSE(mfx@by) &&
    is.null(mfx@hypothesis) && isTRUE(dynGet("vcov", FALSE) %||% TRUE) &&
    identical(dynGet("df", Inf), Inf)
}
