import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def r_env(tmp_path_factory):
    """The environment of a process that can load the R package as it is in this checkout."""
    if not (shutil.which("Rscript") and importlib.util.find_spec("rpy2")):
        message = "R was not tested: it needs the conda environment in environment.yml"
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)
    library = tmp_path_factory.mktemp("r-library")
    libraries = os.pathsep.join(filter(None, [str(library), os.environ.get("R_LIBS")]))
    env = os.environ | {"R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable}
    _run(["R", "CMD", "INSTALL", "--no-docs", "-l", library, ROOT / "r-package"], env, library)
    return env


def _run(command, env, folder):
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return done.stdout


@pytest.fixture
def run_r(r_env, tmp_path):
    """Run R code in a new process, by itself or inside rpy2, and return what it printed."""

    def run(code, transport="reticulate", setup="simstat.r.register()", **variables):
        (tmp_path / "script.R").write_text(code, encoding="utf-8")
        embedded = (
            f"import simstat.r; from rpy2 import robjects; {setup}; "
            "robjects.r['source']('script.R'); "
            "assert 'reticulate' not in robjects.r('loadedNamespaces()')"
        )
        commands = {"reticulate": ["Rscript", "script.R"], "rpy2": [sys.executable, "-c", embedded]}
        env = {k: str(v) for k, v in (r_env | variables).items() if v is not None}
        return _run(commands[transport], env, tmp_path)

    return run


@pytest.fixture(scope="session")
def r(r_env):
    """R embedded in this process, with the engine registered."""
    from rpy2 import robjects

    import simstat.r

    robjects.r[".libPaths"](robjects.StrVector(r_env["R_LIBS"].split(os.pathsep)))
    robjects.r("library(simstat)")
    simstat.r.register()
    return robjects.r
