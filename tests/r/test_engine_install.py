"""How R finds, and refuses, an engine. scripts/check-r installs a real one."""

import sys
import venv
import zipfile

import pytest

import simstat

FIT = """
tryCatch(simstat::simfit(Ozone ~ Wind, airquality),
         simstat_engine_error = function(error) cat(conditionMessage(error)))
"""


@pytest.fixture
def environment(tmp_path):
    """Make a virtual environment that holds a simstat of the given version, or none."""

    def make(folder, version=None):
        home = tmp_path / folder
        venv.create(home, symlinks=True)
        if version:
            package = next(home.glob("lib/*/site-packages")) / "simstat"
            (package / "r").mkdir(parents=True)
            (package / "__init__.py").write_text(f"__version__ = {version!r}")
            (package / "r" / "engine.py").write_text("def serve(request): ...")
        return home / "bin" / "python"

    return make


@pytest.fixture
def run_unset(run_r, tmp_path):
    """Run R where nothing but the given variables points to an engine."""
    unset = dict.fromkeys(["RETICULATE_PYTHON", "PYTHONPATH", "VIRTUAL_ENV"])
    unset["R_USER_DATA_DIR"] = tmp_path / "data"
    return lambda code, **variables: run_r(code, **unset | variables)


def test_finding_no_engine_is_quick_and_leaves_python_unstarted(run_unset, environment, r_env):
    path = f"{environment('empty').parent}:{r_env['PATH']}"
    code = """
    time <- system.time(found <- simstat::has_engine())
    stopifnot(!found, !isNamespaceLoaded("reticulate"), sum(time[-3]) < 1)
    """
    assert "Run simstat::install_engine()." in run_unset(code + FIT, PATH=path)


@pytest.mark.parametrize("folder", ["data/R/simstat/engine", ".venv"])
def test_an_engine_is_found_without_being_named(run_unset, environment, folder):
    python = environment(folder, simstat.__version__)
    assert run_unset("stopifnot(simstat::has_engine()); cat(reticulate::py_exe())") == str(python)


def test_the_python_chosen_through_reticulate_is_used(run_unset, environment):
    python = environment("chosen", simstat.__version__)
    code = f"reticulate::use_python('{python}'); simstat::has_engine(); reticulate::py_exe()"
    assert run_unset(code) == f'[1] TRUE\n[1] "{python}"\n'


def test_an_engine_of_another_version_is_refused_with_the_step_to_take(run_unset, environment):
    python = environment("data/R/simstat/engine", "0.1.0")
    refusal = (
        f"simstat needs version {simstat.__version__} of its Python engine, but the one in "
        f"{python} is version 0.1.0.\nRun simstat::install_engine()"
    )
    assert run_unset(FIT) == f"{refusal}."
    started = run_unset(f"invisible(reticulate::py_config())\n{FIT}", RETICULATE_PYTHON=python)
    assert (
        started == f"{refusal}, then unset RETICULATE_PYTHON, which overrides it, then restart R."
    )


def test_a_source_of_another_version_leaves_the_engine_in_place(run_unset, environment, tmp_path):
    python = environment("data/R/simstat/engine", simstat.__version__)
    wheel, info = tmp_path / "pysimstat-0.1.0-py3-none-any.whl", "pysimstat-0.1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: pysimstat\nVersion: 0.1.0"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0")
    output = run_unset(f"""
    tryCatch(simstat::install_engine("{wheel}", "{sys.executable}"),
             simstat_engine_error = function(error) cat(conditionMessage(error)))
    stopifnot(simstat::has_engine(), reticulate::py_exe() == "{python}")
    """)
    assert "source holds pysimstat 0.1.0" in output
    assert "Run simstat::install_engine() with no source" in output
