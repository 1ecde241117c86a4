from pathlib import Path

import pytest


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not (folder / "vw").is_dir():
        pytest.skip("the real files are not in ../shared/data")
    return folder
