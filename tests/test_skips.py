"""A test that cannot run is skipped on a developer's machine, and fails in CI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "test_file.py": "def test_it(read_data): read_data('yacht')",
    "test_marked.py": "import pytest\n@pytest.mark.skip\ndef test_it(): pass",
    "test_module.py": "import pytest\npytest.importorskip('a_package_that_is_absent')",
}


@pytest.mark.parametrize(
    ("ci", "status", "tally"), [("", 0, "3 skipped in"), ("true", 1, "1 failed, 2 errors in")]
)
def test_skips(tmp_path, ci, status, tally):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, source in SKIPS.items():
        (tmp_path / name).write_text(source)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "SIMSTAT_DATA": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert done.stdout.splitlines()[-1].startswith(tally)
