import numpy as np
import pytest

from fewlabels._tables.column_types import typed_table
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import Reading


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read a file's content, and return its typed columns and the notes."""
    path = tmp_path_factory.mktemp("reading") / "t.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = read_table(path, Reading(**options))
        table = typed_table(source, dict.fromkeys(source.frame.columns))
        columns = {
            name: table.texts[name].to_list()
            if kind == "text"
            else [None if np.isnan(v) else v for v in table.numeric([name])[:, 0].tolist()]
            for name, kind in table.kinds.items()
        }
        read.notes = " ".join(source.notes)
        return columns

    return read
