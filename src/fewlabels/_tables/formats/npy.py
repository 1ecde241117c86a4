"""A NumPy array on disk, as pieces."""

from dataclasses import replace
from functools import partial

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._tables.formats.bytestream import ByteStream
from fewlabels._tables.formats.stamp import Stamp, damaged
from fewlabels._tables.frames import frame_source
from fewlabels._tables.matrices import as_matrix
from fewlabels._tables.pieces import Piece, Pieces, row_ranges
from fewlabels._tables.source import EVIDENCE_ROWS, Reading, check_width


def npy_pieces(stream: ByteStream, reading: Reading) -> Pieces:
    if not stream.path:
        how = "gzipped" if stream.packed else "piped"
        raise InputError(f"{stream.name} is {how}, so it cannot be mapped. Unpack it first.")
    file = Stamp.of(stream.path, stream.name)
    matrix = as_matrix(_mapped(file), file.name)
    check_width(file.name, matrix.shape[1])
    pieces = [Piece(len(rows), partial(_read, file, rows)) for rows in row_ranges(*matrix.shape)]
    head = frame_source(np.array(matrix[:EVIDENCE_ROWS]), file.name)
    return Pieces(replace(head, reading=reading), pieces, has_names=False)


def _mapped(file: Stamp) -> np.ndarray:
    file.check()
    try:
        return np.asarray(np.load(file.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, OSError) as error:
        if "Python objects" in str(error):
            raise InputError(
                f"{file.name} holds Python objects, which are not safe to load. "
                "Save an array of numbers, or a Parquet file."
            ) from None
        raise damaged(file.name) from None


def _read(file: Stamp, rows: range, _columns: list[str]) -> tuple[np.ndarray, None]:
    """Each piece has a mapping of its own, so its pages are let go with it."""
    return _mapped(file)[rows.start : rows.stop], None
