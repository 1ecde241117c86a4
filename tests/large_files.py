"""Save a frame in each form that is streamed."""

import gzip
from itertools import pairwise


def in_folder(frame, folder, ends=(0, 1, 1, 700, 2800, None)):
    folder.mkdir(exist_ok=True)
    # Numbered so that the order of the letters would be wrong.
    for number, (start, end) in enumerate(pairwise(ends), 8):
        frame[start:end].write_parquet(folder / f"part-{number}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


def saved(frame, form, path):
    if form == "folder":
        return in_folder(frame, path)
    if form == "parquet":
        frame.write_parquet(path, row_group_size=1000)
    elif form == "csv":
        frame.write_csv(path)
    elif form == "gzip":
        path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
    else:
        text = frame.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y")
        path.write_text(f"Results\n\n{text}Total;1;2;;;\n", encoding="utf-16", newline="\r\n")
    return path
