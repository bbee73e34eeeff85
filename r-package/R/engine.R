# The one way to Python. Under rpy2 the engine registers itself; otherwise reticulate starts it.

# Rises with any change to the messages; simstat/bridge/requests.py holds the same number.
PROTOCOL <- 3

session <- new.env(parent = emptyenv())

engine <- function(operation, ...) {
  arguments <- Filter(Negate(is.null), list(...))
  if (!is.null(kept <- kept_reply(operation, arguments))) {
    return(kept)
  }
  reply <- transport()(list(protocol = PROTOCOL, operation = operation, arguments = arguments))
  for (found in reply$warnings) {
    warn(found$message, found$classes)
  }
  if (isTRUE(reply$interrupted)) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  if (!is.null(reply$error)) {
    fail(in_r_words(reply$error$message), class = reply$error$classes)
  }
  value <- unpack(reply$value)
  switch(operation, fit = with_kept(value), remove_data = with_kept(value)$state, value)
}

# The engine's advice names Python's functions and arguments.
R_WORDS <- c(
  "results.tests['signal']" = "glance()'s p.value",
  "use average=True" = "use average_predictions()",
  "exog has no complete row" = "newdata has no complete row",
  "r_matrix has" = "hypothesis has",
  "monotone=False" = "monotone = FALSE"
)

in_r_words <- function(text) {
  for (words in names(R_WORDS)) text <- gsub(words, R_WORDS[[words]], text, fixed = TRUE)
  text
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
  python <- if (!python_started()) find_engine()
  tryCatch(
    {
      if (!is.null(python) && !nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
        reticulate::use_python(python, required = TRUE)
      }
      package <- import_engine("simstat")
      serve <- import_engine("simstat.r.engine")$serve
    },
    error = function(error) no_engine("it could not be started: ", conditionMessage(error))
  )
  check_version(package$`__version__`, reticulate::py_exe())
  serve
}

python_started <- function() isNamespaceLoaded("reticulate") && reticulate::py_available()

# Each Python is asked in a process of its own. That is much quicker than loading reticulate, and
# leaves this session free to start another Python once the engine is installed.
find_engine <- function() {
  pythons <- candidate_pythons()
  # -P keeps the working directory off the path.
  question <- shQuote(c("-P", "-c", "import simstat.r; print(simstat.__version__)"))
  for (python in pythons[file.exists(pythons)]) {
    version <- tryCatch(
      system2(python, question, stdout = TRUE, stderr = FALSE),
      warning = function(failure) NULL, error = function(failure) NULL
    )
    if (length(version)) {
      check_version(version[[length(version)]], python)
      return(python)
    }
  }
  no_engine("it was not found", if (length(pythons)) paste(" in", toString(pythons)))
}

candidate_pythons <- function() {
  chosen <- Sys.getenv("RETICULATE_PYTHON")
  if (utils::file_test("-f", chosen)) {
    return(chosen)
  }
  if (!nzchar(chosen) && file.exists(engine_python())) {
    return(engine_python())
  }
  # Only reticulate knows what use_python() chose, or what an environment's name means.
  if (nzchar(chosen) || nzchar(Sys.getenv("RETICULATE_PYTHON_ENV")) ||
        isNamespaceLoaded("reticulate")) {
    return(tryCatch(
      as.character(without_downloads(reticulate::py_exe())),
      error = function(error) no_engine(conditionMessage(error))
    ))
  }
  usual <- c(
    venv_python(c(setdiff(Sys.getenv("VIRTUAL_ENV"), ""), "venv", ".venv")),
    Sys.which(if (on_windows()) "python" else "python3")
  )
  # Only the folder is resolved: a virtual environment's Python is a link to one outside it.
  usual <- usual[file.exists(usual)]
  unique(file.path(normalizePath(dirname(usual), "/"), basename(usual)))
}

# reticulate would download a Python of its own, which cannot hold the engine.
without_downloads <- function(code) {
  if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
    Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
    on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
  }
  code
}

own_version <- function() getNamespaceVersion("simstat")[["version"]]

check_version <- function(version, python) {
  if (version != own_version()) {
    no_engine("the one in ", python, " is version ", version)
  }
}

no_engine <- function(...) {
  fail(
    "simstat needs version ", own_version(), " of its Python engine, but ", ..., ".\n",
    "Run simstat::install_engine()", steps_after_installing(), ".",
    class = "simstat_engine_error"
  )
}

steps_after_installing <- function() {
  steps <- c(
    if (nzchar(Sys.getenv("RETICULATE_PYTHON"))) "unset RETICULATE_PYTHON, which overrides it",
    if (python_started()) "restart R"
  )
  paste0(", then ", steps, collapse = "", recycle0 = TRUE)
}

import_engine <- function(module) {
  # The working directory comes first on Python's path, and may hold the uncompiled sources.
  # Seeing the pyproject.toml there, reticulate also warns that Poetry is missing.
  sys <- suppressWarnings(reticulate::import("sys", convert = FALSE))
  path <- sys$path
  sys$path <- as.list(setdiff(reticulate::py_to_r(path), ""))
  on.exit(sys$path <- path, add = TRUE)
  reticulate::import(module)
}

on_windows <- function() .Platform$OS.type == "windows"

venv_python <- function(home) {
  file.path(home, if (on_windows()) "Scripts/python.exe" else "bin/python")
}

engine_home <- function() file.path(tools::R_user_dir("simstat"), "engine")

engine_python <- function() venv_python(engine_home())

#' Install or find the Python engine
#'
#' Every statistic is computed by simstat's Python package, whose sources come with this one.
#' `install_engine()` compiles them, downloads the Python packages that they need, and puts all of
#' it in a virtual environment under `tools::R_user_dir("simstat")`, where later sessions find it.
#' Run it again after upgrading this package: an engine of another version is refused.
#'
#' To use a Python of your own instead, set the environment variable `RETICULATE_PYTHON`. With
#' neither, the engine is sought in the Python that reticulate would use, if reticulate is loaded,
#' and otherwise in the active virtual environment, `venv` or `.venv` in the working directory, and
#' the Python on the path.
#'
#' @section Conditions:
#' Errors have the class `simstat_error`, with `simstat_value_error` for bad input,
#' `simstat_type_error` for an argument that a function does not have,
#' `simstat_untestable_error` for a hypothesis that the fit cannot test and
#' `simstat_engine_error` when the engine cannot be installed or started. Warnings have the class
#' `simstat_warning`, with `simstat_convergence_warning` for a fit that did not converge and
#' `simstat_inference_warning` for standard errors that were asked for and withheld.
#'
#' @param source Where to take the engine from instead of this package: a clone of the repository,
#'   a source archive, a git URL, or a wheel, which needs no compiler. It must be of this package's
#'   version. The package called `simstat` on PyPI is unrelated, so a bare name is refused.
#' @param python The Python, 3.11 or later, from which to make the environment. By default
#'   reticulate looks for one.
#' @returns `install_engine()` returns the path of the engine's Python, invisibly.
#'   `has_engine()` starts the engine and says whether that worked.
#' @examples
#' has_engine()
#' \dontrun{
#' install_engine()
#' }
#' @export
install_engine <- function(source = NULL, python = NULL) {
  work <- tempfile("simstat-engine")
  dir.create(work)
  on.exit(unlink(work, recursive = TRUE))
  source <- if (is.null(source)) copy_bundled_source(work) else pip_source(source)
  python <- python %||% without_downloads(reticulate::virtualenv_starter(">=3.11"))
  if (is.null(python)) {
    fail(
      "no Python 3.11 or later was found: install one, or give its path as python",
      class = "simstat_engine_error"
    )
  }
  # The engine in use is left alone until its replacement is built and known to be the right one.
  message("[1/3] Building the engine with ", python, ". Compiling takes about a minute.")
  wheel <- build_wheel(source, python, work)
  message("[2/3] Installing it, and the packages that it needs, in ", engine_home())
  run_python(python, "-m", "venv", "--clear", engine_home())
  run_python(engine_python(), "-m", "pip", "install", wheel)
  message("[3/3] Checking that it starts")
  run_python(engine_python(), "-c", "import simstat.r.engine")
  message("The engine is installed", steps_after_installing(), ".")
  invisible(engine_python())
}

# pip builds inside the folder that it is given, and an R library may be read-only.
copy_bundled_source <- function(work) {
  bundled <- system.file("engine", package = "simstat")
  # In a clone these are symbolic links, which git on Windows checks out as text files.
  if (!dir.exists(file.path(bundled, "simstat"))) {
    fail(
      "this copy of the package lacks the engine's sources: give the repository's path as source",
      class = "simstat_engine_error"
    )
  }
  file.copy(bundled, work, recursive = TRUE, copy.mode = FALSE)
  file.path(work, "engine")
}

build_wheel <- function(source, python, work) {
  builder <- file.path(work, "builder")
  run_python(python, "-m", "venv", builder)
  run_python(venv_python(builder), "-m", "pip", "wheel", "--no-deps", "--wheel-dir", work, source)
  wheel <- list.files(work, "\\.whl$")
  found <- strsplit(wheel, "-", fixed = TRUE)[[1]][1:2]
  if (!identical(found, c("pysimstat", own_version()))) {
    fail(
      "source holds ", found[[1]], " ", found[[2]], ", but this package needs pysimstat ",
      own_version(), ". Run simstat::install_engine() with no source.",
      class = "simstat_engine_error"
    )
  }
  file.path(work, wheel)
}

run_python <- function(python, ...) {
  if (system2(python, shQuote(c("-I", ...))) != 0) {
    fail(
      "installing the engine failed; see the output above. It needs Python 3.11 or later with ",
      "its headers and venv module, a C compiler, and the network.",
      class = "simstat_engine_error"
    )
  }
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
