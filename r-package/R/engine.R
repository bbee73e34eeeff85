# The one way to Python. Under rpy2 the engine registers itself; otherwise reticulate starts it.

# Rises with any change to the messages; simstat/r/engine.py holds the same number.
PROTOCOL <- 2

session <- new.env(parent = emptyenv())

engine <- function(operation, ...) {
  arguments <- Filter(Negate(is.null), list(...))
  reply <- transport()(list(protocol = PROTOCOL, operation = operation, arguments = arguments))
  for (found in reply$warnings) {
    warn(found$message, found$classes)
  }
  if (isTRUE(reply$interrupted)) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  if (!is.null(reply$error)) {
    fail(reply$error$message, class = reply$error$classes)
  }
  unpack(reply$value)
}

fail <- function(..., class = "simstat_value_error") {
  stop(errorCondition(paste0(...), class = union(unlist(class), "simstat_error")))
}

warn <- function(message, class = NULL) {
  warning(warningCondition(message, class = union(unlist(class), "simstat_warning")))
}

transport <- function() {
  getOption("simstat.engine") %||% session$serve %||% (session$serve <- start_reticulate())
}

start_reticulate <- function() {
  # Child processes inherit rpy2's variable, so only our own process number counts.
  own <- paste0("current_pid=", Sys.getpid())
  if (own %in% strsplit(Sys.getenv("PYTHON_SESSION_INITIALIZED"), ":", fixed = TRUE)[[1]]) {
    fail(
      "R is running inside rpy2. In Python, first run: import simstat.r; simstat.r.register()",
      class = "simstat_engine_error"
    )
  }
  tryCatch(import_engine()$serve, error = function(error) {
    fail(
      "simstat's Python engine could not be started. Install it once, then restart R:\n",
      "  simstat::install_engine(\"<path or git URL of the simstat repository>\")\n",
      "or set RETICULATE_PYTHON to a Python that has it. The cause was: ", conditionMessage(error),
      class = "simstat_engine_error"
    )
  })
}

import_engine <- function() {
  if (!reticulate::py_available()) {
    if (!nzchar(Sys.getenv("RETICULATE_PYTHON")) && file.exists(engine_python())) {
      reticulate::use_python(engine_python(), required = TRUE)
    }
    if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
      # reticulate would download a Python of its own, which cannot hold the engine.
      Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
      on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
    }
  }
  # The working directory comes first on Python's path, and may hold the uncompiled sources.
  # Seeing the pyproject.toml there, reticulate also warns that Poetry is missing.
  sys <- suppressWarnings(reticulate::import("sys", convert = FALSE))
  path <- sys$path
  sys$path <- as.list(setdiff(reticulate::py_to_r(path), ""))
  on.exit(sys$path <- path, add = TRUE)
  reticulate::import("simstat.r.engine")
}

engine_home <- function() file.path(tools::R_user_dir("simstat"), "engine")

engine_python <- function() {
  windows <- .Platform$OS.type == "windows"
  file.path(engine_home(), if (windows) "Scripts/python.exe" else "bin/python")
}

#' Install or find the Python engine
#'
#' Every statistic is computed by simstat's Python package. `install_engine()` puts it in a
#' virtual environment under `tools::R_user_dir("simstat")`, where later sessions find it. To use
#' a Python of your own instead, set the environment variable `RETICULATE_PYTHON`.
#'
#' @section Conditions:
#' Errors have the class `simstat_error`, with `simstat_value_error` for bad input,
#' `simstat_type_error` for an argument that a function does not have,
#' `simstat_untestable_error` for a hypothesis that the fit cannot test and
#' `simstat_engine_error` when Python cannot be started. Warnings have the class
#' `simstat_warning`, with `simstat_convergence_warning` for a fit that did not converge and
#' `simstat_inference_warning` for standard errors that were asked for and withheld.
#'
#' @param source The simstat repository: a folder, a source archive or wheel, or a git URL. The
#'   package called `simstat` on PyPI is unrelated, so a bare name is refused.
#' @param python The Python, 3.11 or later, from which to make the environment. By default
#'   reticulate looks for one.
#' @returns `install_engine()` returns the path of the engine's Python, invisibly.
#'   `has_engine()` starts the engine and says whether that worked.
#' @examples
#' has_engine()
#' \dontrun{
#' install_engine("~/src/simstat")
#' }
#' @export
install_engine <- function(source, python = reticulate::virtualenv_starter(">=3.11")) {
  source <- pip_source(source)
  if (is.null(python)) {
    fail(
      "no Python 3.11 or later was found: install one, or give its path as python",
      class = "simstat_engine_error"
    )
  }
  run <- function(program, ...) {
    if (system2(program, shQuote(c(...))) != 0) {
      fail("installing the engine failed; see the output above", class = "simstat_engine_error")
    }
  }
  run(python, "-I", "-m", "venv", engine_home())
  run(engine_python(), "-I", "-m", "pip", "install", "--quiet", "--upgrade", source)
  message("The engine is installed.", if (reticulate::py_available()) " Restart R to use it.")
  invisible(engine_python())
}

pip_source <- function(source) {
  if (is.character(source) && length(source) == 1) {
    if (file.exists(source)) {
      return(normalizePath(source))
    }
    if (grepl("^(git\\+)?(https?|ssh|file)://", source)) {
      complete <- grepl("^git\\+|\\.(whl|tar\\.gz|zip)$", source)
      return(if (complete) source else paste0("git+", source))
    }
  }
  fail("source must be an existing path or a git URL; PyPI's 'simstat' is an unrelated package")
}

#' @rdname install_engine
#' @export
has_engine <- function() {
  tryCatch(is.function(transport()), simstat_engine_error = function(error) FALSE)
}
