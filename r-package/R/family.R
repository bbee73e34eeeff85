# The response: its family, and the offsets that are given beside the formula.

# R's families under the engine's names. All of the engine's are quasi-likelihoods.
FAMILY_NAMES <- c(quasibinomial = "binomial", quasipoisson = "poisson", Gamma = "gamma")
FAMILY_LINKS <- c(gaussian = "identity", binomial = "logit", poisson = "log", gamma = "log")

# The engine's name for a family that is given as glm() takes it. `written` is its expression.
read_family <- function(family, written = NULL) {
  # Gamma's own default is the inverse link, which a user who names no link has not asked for.
  chose_link <- !is.function(family) && !(is_call_to(written, "Gamma") && length(written) == 1)
  if (is.function(family)) family <- attempt(family())
  link <- NULL
  if (inherits(family, "family")) {
    if (chose_link || family$family != "Gamma") link <- family$link
    family <- family$family
  }
  if (!is.character(family) || length(family) != 1 || is.na(family)) {
    fail("family must be a name such as \"poisson\", or a family such as poisson or Gamma")
  }
  name <- if (family %in% names(FAMILY_NAMES)) FAMILY_NAMES[[family]] else tolower(family)
  if (!name %in% c("auto", names(FAMILY_LINKS))) {
    fail(
      "the family ", family, " is not available; use gaussian, binomial, poisson or Gamma, ",
      "whose standard errors allow for any variance"
    )
  }
  if (!is.null(link) && link != FAMILY_LINKS[[name]]) {
    fail(
      "family ", family, " has the link \"", link, "\", but the learned link works on the ",
      FAMILY_LINKS[[name]], " scale; use family = \"", name, "\""
    )
  }
  name
}

# The arguments offset and exposure as expressions in the data's columns, and the `data`. Values
# that came with no expression, as through do.call(), join the data.
read_offsets <- function(given, data, env) {
  expressions <- list()
  for (argument in intersect(c("offset", "exposure"), names(given))) {
    expression <- given[[argument]]
    value <- eval(expression, data, env)
    if (is.null(value)) next
    if (inherits(value, "formula")) {
      expression <- formula_value(value, argument)
    } else if (is.character(value) && length(value) == 1) {
      if (is.null(data[[value]])) fail(argument, " names '", value, "', which is not in the data")
      expression <- as.name(value)
    } else {
      if (!is.numeric(value)) fail(argument, " must be numeric")
      check_order(names(value), argument, data)
    }
    if (!is.language(expression)) {
      name <- paste("given", argument)
      if (!is.list(data)) data <- new.env(parent = data %||% env)
      data[[name]] <- if (is.data.frame(data)) per_row(value, argument, data, nrow(data)) else value
      expression <- as.name(name)
    }
    expressions[[argument]] <- expression
  }
  list(expressions = expressions, data = data)
}

# What a one-sided formula such as ~pw stands for.
formula_value <- function(formula, argument) {
  right <- formula[[length(formula)]]
  if (length(formula) != 2 || !is.language(right) || is_call_to(right, c("+", ":", "|"))) {
    fail(argument, " must be a one-sided formula of one variable, such as ~w; for a sum, use I()")
  }
  right
}

# An exposure that is not positive has the log -Inf.
check_exposure <- function(terms, frame) {
  name <- roles_of(terms)$arguments[["exposure"]]
  if (!is.null(name) && length(wrong <- which(frame[[name]] == -Inf))) {
    fail("exposure must be positive, but is not in row ", row.names(frame)[wrong[1]])
  }
}

# The response for the engine: one column, or the successes and the failures.
response_message <- function(frame, family) {
  y <- frame[[1]]
  name <- names(frame)[1]
  if (NCOL(y) > 2) {
    fail("the response must be one column, or two as in cbind(successes, failures)")
  }
  if (is.complex(y)) fail("the response must be real")
  counted <- NCOL(y) == 2
  if (counted && is_text(y)) fail(name, " must hold the numbers of successes and of failures")
  if (!counted && is.logical(y) && !family %in% c("poisson", "gamma")) y <- factor(y)
  columns <- if (counted) list(y[, 1], y[, 2]) else list(y)
  list(
    name = enc2utf8(name), columns = lapply(columns, write_column), family = family,
    # These name the row of a value that the family cannot have.
    labels = if (family != "auto") label_message(attr(frame, "row.names"))
  )
}
