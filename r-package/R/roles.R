# Where each term of a formula acts. s() and outside() are marks that are read here and never
# called, so it does not matter what else has those names.
#
# The result is one terms object. Its term labels are the index's and then those outside the link.
# Offsets and fixed effects are only among its variables, so that no other package makes dummies
# of them. It has two attributes of its own: the formula as `written`, and the `roles`:
#   outside, endogenous, shapes  for each term label; a straight term's shape is NA
#   absorbed                     for each fixed effect, the model frame's columns that it crosses
#   arguments                    the model frame's columns that offset = and exposure = gave

MARKERS <- c("s", "outside")

# `offsets` has the expressions of the arguments offset and exposure, if they were given.
model_terms <- function(parts, formula, data, offsets) {
  env <- environment(formula)
  main <- predictor_terms(parts, formula, data)
  check_marks(variables_of(main))
  marked <- vapply(variables_of(main), is_call_to, NA, c(MARKERS, "offset"))
  if (!any(marked) && !length(offsets) && is.null(parts$absorbed %||% parts$endogenous)) {
    return(check_terms(main))
  }
  terms <- c(read_part(main, env), endogenous_terms(parts, env))
  terms <- terms[order(vapply(terms, `[[`, NA, "outside"))]
  absorbed <- absorbed_effects(parts$absorbed)
  if (!is.null(offsets$exposure)) offsets$exposure <- call("log", offsets$exposure)
  offsets <- lapply(offsets, function(offset) call("offset", offset))
  own <- variables_of(main)[attr(main, "offset")]
  if (twice <- anyDuplicated(c(own, offsets))) {
    fail(deparse1(c(own, offsets)[[twice]]), " is given twice")
  }
  # As in lm(), a variable that the formula subtracts is still in the model frame.
  first <- Filter(function(x) !is_call_to(x, c("outside", "offset")), variables_of(main))
  first <- lapply(first, without_shape)
  merged <- merge_terms(first, terms, c(own, offsets), do.call(c, unname(absorbed)), env)
  parts$predictors <- main[[3]]
  check_terms(structure(merged, written = whole_formula(parts), roles = list(
    outside = vapply(terms, `[[`, NA, "outside"),
    endogenous = vapply(terms, `[[`, NA, "endogenous"),
    shapes = vapply(terms, function(term) term$shape %||% NA_character_, ""),
    absorbed = lapply(absorbed, function(crossed) vapply(crossed, column_name, "")),
    arguments = lapply(offsets, column_name)
  )))
}

variables_of <- function(terms) as.list(attr(terms, "variables"))[-1]

# The name that model.frame() gives to a variable's column.
column_name <- function(variable) {
  paste(deparse(variable, width.cutoff = 500, backtick = is.call(variable)), collapse = " ")
}

one_sided_terms <- function(expression, env) stats::terms(formula_in(call("~", expression), env))

# A dot stands for the columns to which the formula gives no other part.
predictor_terms <- function(parts, formula, data) {
  right <- parts$predictors
  claimed <- if ("." %in% all.vars(right)) {
    others <- c(marked_calls(right), parts[c("absorbed", "endogenous", "instruments")])
    intersect(unlist(lapply(others, all.vars)), names(data))
  }
  if (!length(claimed) && is.null(parts$absorbed %||% parts$endogenous)) {
    return(stats::terms(formula, data = data))
  }
  right <- joined(c(list(right), lapply(claimed, as.name)), "-")
  formula <- formula_in(call("~", parts$response, right), environment(formula))
  stats::terms(formula, data = data, simplify = length(claimed) > 0)
}

# The outermost calls to s() and outside() in an expression.
marked_calls <- function(expression) {
  if (!is.call(expression) || function_name(expression) %in% UNEVALUATED) {
    return(list())
  }
  if (function_name(expression) %in% MARKERS) {
    return(list(expression))
  }
  do.call(c, lapply(Filter(is.call, as.list(expression)[-1]), marked_calls))
}

# `variables` are those of a terms object, of which the first `unmarked` may not be marks at all.
check_marks <- function(variables, unmarked = 1) {
  for (j in seq_along(variables)) {
    variable <- variables[[j]]
    misplaced <- j <= unmarked || !is_call_to(variable, MARKERS)
    if (misplaced && length(found <- marked_calls(variable))) {
      fail(deparse1(found[[1]]), " must be a term of its own among the predictors")
    }
  }
}

# One list for each term: its `variables`, their `codes` in the factors matrix, and its role.
read_part <- function(terms, env, outside = FALSE, endogenous = FALSE) {
  variables <- variables_of(terms)
  labels <- attr(terms, "term.labels")
  read <- list()
  beyond <- list()
  for (j in seq_along(labels)) {
    codes <- attr(terms, "factors")[, j]
    used <- variables[codes > 0]
    if (any(vapply(used, is_call_to, NA, "outside"))) {
      if (outside || length(used) > 1) {
        fail(labels[j], " cannot be fitted: put the whole term in one outside()")
      }
      beyond <- c(beyond, outside_argument(used[[1]]))
      next
    }
    term <- list(
      variables = used, codes = codes[codes > 0], outside = outside, endogenous = endogenous
    )
    if (any(vapply(used, is_call_to, NA, "s"))) {
      if (length(used) > 1) fail("a curve cannot be part of an interaction, as in ", labels[j])
      term$variables <- lapply(used, without_shape)
      term$shape <- curve_shape(read_curve(used[[1]]), env)
    }
    read <- c(read, list(term))
  }
  if (length(beyond)) {
    terms <- inner_terms(joined(beyond), env, "outside()")
    read <- c(read, read_part(terms, env, outside = TRUE))
  }
  read
}

# The terms of a part that can hold neither a dot nor an offset.
inner_terms <- function(expression, env, where) {
  if ("." %in% all.vars(expression)) fail("name the variables in ", where, "; a dot will not do")
  terms <- one_sided_terms(expression, env)
  check_marks(variables_of(terms), 0)
  if (!is.null(attr(terms, "offset"))) fail("an offset cannot be in ", where)
  if (!length(attr(terms, "term.labels"))) fail("there is no variable in ", where)
  terms
}

endogenous_terms <- function(parts, env) {
  if (!is.null(parts$endogenous)) {
    terms <- inner_terms(parts$endogenous, env, "the endogenous regressors")
    if (any(vapply(variables_of(terms), is_call_to, NA, "outside"))) {
      fail("an endogenous term cannot be outside the link, since its residual joins the index")
    }
    read_part(terms, env, endogenous = TRUE)
  }
}

# The excluded instruments, coded as if the `regressors` stood beside them.
instrument_terms <- function(parts, regressors) {
  env <- environment(regressors)
  own <- inner_terms(parts$instruments, env, "the instruments")
  if (length(marks <- marked_calls(parts$instruments))) {
    fail(
      "a first stage is linear, so ", deparse1(marks[[1]]), " cannot be an instrument; ",
      "splines::ns(z, 4) gives several instruments from one"
    )
  }
  if (!is.na(position_of(parts$response, variables_of(own)))) {
    fail("the response is also among the instruments")
  }
  products <- function(terms) {
    used <- asplit(attr(terms, "factors") > 0, 2)
    unname(lapply(used, function(rows) joined(variables_of(terms)[rows], ":")))
  }
  both <- one_sided_terms(joined(c(products(own), products(regressors))), env)
  sets <- function(terms) {
    apply(attr(terms, "factors") > 0, 2, function(used) toString(sort(names(which(used)))))
  }
  attr(both, "predvars") <- attr(both, "variables")
  restrict_terms(both, sets(both) %in% sets(own))
}

outside_argument <- function(mark) {
  if (length(mark) != 2 || !is.null(names(mark))) {
    fail("outside() takes one term or a sum of terms, as in outside(a + b); got ", deparse1(mark))
  }
  call("(", mark[[2]])
}

read_curve <- function(mark) {
  arguments <- as.list(mark)[-1]
  names <- names(arguments) %||% character(length(arguments))
  if (length(unknown <- setdiff(names, c("", "shape")))) {
    refuse_argument("s", unknown[1], ", only a variable and its shape: the data choose the rest")
  }
  if (sum(names == "") != 1 || anyDuplicated(names) || !is.language(arguments[names == ""][[1]])) {
    fail("s() takes one variable, as in s(age, shape = \"increasing\"); got ", deparse1(mark))
  }
  x <- arguments[names == ""][[1]]
  check_marks(list(x))
  list(x = x, shape = arguments[["shape"]])
}

# A curve has the same name whatever its shape.
without_shape <- function(variable) {
  if (is_call_to(variable, "s")) call("s", read_curve(variable)$x) else variable
}

curve_shape <- function(curve, env) {
  shape <- eval(curve$shape, env) %||% "free"
  if (!is.character(shape) || length(shape) != 1 || is.na(shape)) {
    fail("the shape of s(", deparse1(curve$x), ") must be text, such as \"increasing\"")
  }
  shape
}

# The terms keep the coding that each had in its own part of the formula. The variables begin with
# `first`, which begins with the response.
merge_terms <- function(first, terms, offsets, absorbed, env) {
  used <- do.call(c, lapply(terms, `[[`, "variables"))
  variables <- unique(c(first, used, unname(offsets), absorbed))
  if (!is.na(position_of(first[[1]], c(used, absorbed)))) {
    fail("the response is also among the predictors")
  }
  if (!length(terms)) fail("the formula has no predictors")
  merged <- stats::terms(formula_in(call("~", variables[[1]], joined(variables[-1])), env))
  names <- rownames(attr(merged, "factors"))
  factors <- vapply(terms, function(term) {
    replace(integer(length(names)), vapply(term$variables, position_of, 0L, variables), term$codes)
  }, integer(length(names)))
  labels <- apply(factors > 0, 2, function(used) paste(names[used], collapse = ":"))
  dimnames(factors) <- list(names, labels)
  products <- lapply(terms, function(term) joined(term$variables, ":"))
  merged[[3]] <- joined(unique(c(products, unname(offsets), absorbed)))
  structure(merged,
    factors = factors, term.labels = labels, order = as.integer(colSums(factors > 0))
  )
}

check_terms <- function(terms) {
  if (!length(attr(terms, "term.labels"))) fail("the formula has no predictors")
  if (any(attr(terms, "factors")[1, ] > 0)) fail("the response is also among the predictors")
  structure(terms, intercept = 1L)
}

roles_of <- function(terms) attr(terms, "roles")

# The columns of the model frame that fixed effects read.
absorbed_columns <- function(terms) unique(unlist(roles_of(terms)$absorbed, use.names = FALSE))

# What is evaluated for each variable: the marks give the values that they enclose.
unmarked_variables <- function(terms) {
  lapply(variables_of(terms), function(variable) {
    if (!is_call_to(variable, c("s", "offset"))) {
      return(variable)
    }
    if (length(variable) != 2) fail("offset() takes one expression; got ", deparse1(variable))
    if (!identical(column_name(variable), roles_of(terms)$arguments[["exposure"]])) {
      return(variable[[2]])
    }
    # The log of a negative number would be taken for a missing value.
    call("log", call("pmax", variable[[2]][[2]], 0))
  })
}

# The variables as a formula that any of R's functions can evaluate.
plain_formula <- function(terms) {
  variables <- unmarked_variables(terms)
  right <- lapply(variables[-1], function(x) if (is.call(x)) call("I", x) else x)
  formula_in(call("~", variables[[1]], joined(right)), environment(terms))
}

# `terms` with a term for each offset and fixed effect too, as the design has, and their `kinds`.
design_terms <- function(terms) {
  if (!is.null(attr(terms, "kinds"))) {
    return(terms)
  }
  roles <- roles_of(terms)
  labels <- attr(terms, "term.labels")
  columns <- vapply(variables_of(terms), column_name, "")
  offsets <- as.list(stats::setNames(nm = columns[attr(terms, "offset")]))
  added <- c(offsets, roles$absorbed)
  reads <- vapply(added, function(used) as.integer(columns %in% used), integer(length(columns)))
  structure(terms,
    factors = cbind(attr(terms, "factors"), if (length(added)) reads), offset = NULL,
    term.labels = c(labels, names(added)), order = c(attr(terms, "order"), unname(lengths(added))),
    kinds = c(
      ifelse(roles$outside %||% logical(length(labels)), "outside", "index"),
      rep(c("offset", "absorbed"), c(length(offsets), length(roles$absorbed)))
    )
  )
}

# Refuses columns of the model frame that their part in the formula cannot use.
check_roles <- function(terms, frame) {
  for (j in seq_along(variables <- variables_of(terms))) {
    x <- frame[[j]]
    if (is_call_to(variables[[j]], c("s", "offset"))) {
      if (is_text(x) || is.logical(x) || NCOL(x) != 1) {
        fail(names(frame)[j], " needs one column of numbers, but has ", class(x)[1], " values")
      }
    } else if (names(frame)[j] %in% absorbed_columns(terms) && !is_vector(x)) {
      fail("the fixed effect ", names(frame)[j], " must be one column")
    }
  }
}

# update() on a bare formula brackets its parts, and R would then read the bar as "or".
check_bars <- function(terms, env) {
  for (variable in Filter(function(x) is_call_to(x, "|"), variables_of(terms)[-1])) {
    two_valued <- function(part) !is_text(x <- quietly(part, env)) && all(x %in% c(0, 1, NA))
    if (!all(vapply(operands(variable, "|"), two_valued, NA))) {
      fail(
        "(", deparse1(variable), ") is in brackets: fixed effects come after all the predictors, ",
        "as in y ~ x + z | firm. For a logical \"or\", use I()"
      )
    }
  }
}
