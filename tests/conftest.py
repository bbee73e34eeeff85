import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not ours to redistribute."""
    folder = Path(os.environ.get("SIMSTAT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set SIMSTAT_DATA to the folder of data sets listed in docs/replication.md")
    return folder


@pytest.fixture(scope="session")
def read_data(data_dir):
    def read(name):
        # In Ames the text "NA" is a level and only an empty cell is missing.
        missing = {"keep_default_na": False, "na_values": [""]} if name == "ames" else {}
        return pd.read_csv(data_dir / f"{name}.csv", **missing)

    return read
