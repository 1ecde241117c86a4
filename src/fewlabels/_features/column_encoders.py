"""Turn a column's texts, pictures or molecules into cached vectors.

A method's ``name`` gives what fixes an encoder's vectors, and ``key`` what fixes a cell's. Its
``encode`` yields each cell with its vector, or else with its fault, which is empty for a blank.
"""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, quoted, unknown_column
from fewlabels._core.progress import advance, bar_if_watched, progress
from fewlabels._core.threads import stop_if_asked
from fewlabels._features.columns import USUAL_EXTENT, Column
from fewlabels._features.pretrained import Pictures, Sentences
from fewlabels._tables.formats.pictures import names_pictures
from fewlabels._tables.source import Source, find_name
from fewlabels._tables.table import Table

# Some descriptors take a time that grows as the fourth power of the atoms.
MAX_ATOMS = 300

# Chemists customarily describe a compound by these. They come first, and are plain features too.
PROPERTIES = (
    *("MolWt", "MolLogP", "MolMR", "TPSA", "NumHDonors", "NumHAcceptors"),
    *("NumRotatableBonds", "NumAromaticRings", "FractionCSP3"),
)

_ATOM = r"\[\d*[A-Za-z*][\w@+:-]*\]|Cl|Br|[BCNOPSFIbcnops*]"
_SMILES = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[\d%()=#:/\\.+-])*")
# Codes such as C101 have the letters of SMILES too.
_CHEMISTRY = re.compile(r"[(=#\[]|c\d?c|CC[CON]")


def looks_like_smiles(cells: Iterable[str | None]) -> bool:
    """A guess from the spelling alone, which needs no RDKit."""
    texts = set(filter(None, cells))
    spelt = [text for text in texts if _SMILES.fullmatch(text)]
    marked = sum(bool(_CHEMISTRY.search(text)) for text in spelt)
    return len(spelt) > max(len(texts) / 2, 1) and marked > len(spelt) / 4


class Molecules:
    """The encoder of SMILES. Its name lists its descriptors, since RDKit may add more."""

    prefix, noun, source = "molecules:", "molecule", "RDKit"

    def __init__(self, name: str) -> None:
        self._descriptors = name.split(":")[1:]

    @classmethod
    def name(cls, _folder: Path | None) -> str:
        # Ipc grows exponentially with a molecule's size, and overflows.
        names = [name for name, _ in _rdkit().Descriptors.descList if name != "Ipc"]
        return cls.prefix + ":".join(dict.fromkeys([*PROPERTIES, *names]))

    def key(self, cell: str | None, _folder: Path | None) -> str:
        return cell or ""

    def encode(self, cells: list[Any], _folder: Path | None) -> Iterator[tuple[Any, Any]]:
        chem = _rdkit()
        if absent := set(self._descriptors) - dict(chem.Descriptors.descList).keys():
            raise InputError(f"This RDKit lacks the descriptor {min(absent)}. Install a newer one.")
        return ((cell, self._described(chem, cell) if cell else "") for cell in cells)

    def _described(self, chem: Any, smiles: str) -> Any:
        with chem.rdBase.BlockLogs():
            # RDKit would stop at a space or a foreign sign, and take "CC O" for ethane.
            is_plain = re.fullmatch(r"[!-~]+( \|.*\|)?", smiles)
            if not is_plain or (molecule := chem.MolFromSmiles(smiles)) is None:
                return "it is not valid SMILES"
            if molecule.GetNumAtoms() > MAX_ATOMS:
                return f"the molecule has over {MAX_ATOMS} atoms"
            found = chem.Descriptors.CalcMolDescriptors(molecule, missingVal=np.nan)
        values = np.array([found[name] for name in self._descriptors])
        return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32)


def _rdkit() -> Any:
    try:
        import rdkit.Chem.Descriptors
    except ModuleNotFoundError:
        raise InputError(
            "Molecules need RDKit. Install it with: pip install 'fewlabels[molecules]'"
        ) from None
    return rdkit.Chem


Method = type[Pictures | Molecules | Sentences]

MAX_CELLS = 500_000
_PHRASE = r"\p{L}{2}\S*\s+\p{L}|[\p{Han}\p{Hiragana}\p{Katakana}]{3}"


def method_of(name: str | None) -> Method | None:
    methods: list[Method] = [Pictures, Molecules, Sentences]
    return next((each for each in methods if name and name.startswith(each.prefix)), None)


class ColumnEncoder:
    """The encoder of this name, with the vectors and the faults so far by their keys' digests."""

    def __init__(self, name: str) -> None:
        self.method = (method_of(name) or Sentences)(name)
        self.known: dict[bytes, NDArray[Any]] = {}
        self.faults: dict[bytes, str] = {}
        self._lock = threading.RLock()

    def learn(
        self, table: Table, column: str, on_key: Callable[[bytes], None] = lambda _: None
    ) -> dict[Any, bytes]:
        """Encode the new cells, and return every cell's digest. ``on_key`` gets each when done."""
        # Where there are no cells, a blank shows how wide the vectors are.
        cells = table.texts[column].unique(maintain_order=True).to_list()
        keys = {c: self.method.key(c, table.folder) for c in cells or [None] * (not self.known)}
        digests = {c: hashlib.blake2b(k.encode(), digest_size=16).digest() for c, k in keys.items()}
        with self._lock:
            # A model that serves predictions for long must not keep every cell.
            if len(self.known) + len(self.faults) > 2 * MAX_CELLS:
                self.known, self.faults = {}, {}
            if new := [c for c, d in digests.items() if not (d in self.known or d in self.faults)]:
                with bar_if_watched():
                    progress(f"Encoding {counted(len(new), self.method.noun)}")
                    for done, (cell, result) in enumerate(self.method.encode(new, table.folder), 1):
                        kept: Any = self.faults if isinstance(result, str) else self.known
                        kept[digests[cell]] = result
                        on_key(digests[cell])
                        stop_if_asked()
                        advance(done, len(new))
        return digests

    def encode(self, table: Table, column: str) -> FloatArray:
        """The cells' vectors, with NaN for none. Until there is one, the width is 1."""
        with self._lock:
            digests = self.learn(table, column)
            blank = np.full(len(next(iter(self.known.values()), [0])), np.nan)
            vectors = [self.known.get(digests[cell], blank) for cell in table.texts[column]]
        return np.array(vectors, np.float64).reshape(len(table), len(blank))


column_encoder = cache(ColumnEncoder)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres a column's vectors, and gives them a variance of 1 in all. A blank is the average.

    ``properties`` has, by their places, the entries that are plain features too.
    """

    centers: FloatArray
    factors: FloatArray
    properties: tuple[tuple[int, Column], ...]

    @classmethod
    def learn(cls, column: Column, sample: FloatArray) -> Scaling:
        centers = np.nansum(sample, axis=0) / np.maximum(np.isfinite(sample).sum(axis=0), 1)
        centred = np.nan_to_num(sample - centers)
        scales, factors, properties = centred.std(axis=0), np.ones(len(centers)), []
        if method_of(column.embedding) is Molecules:
            # Each descriptor has its own unit. Standardising alone would blow up the rare ones.
            units = np.maximum(scales, np.ptp(centred, axis=0) / USUAL_EXTENT)
            factors /= np.where(units > 0, units, np.inf)
            for at in np.flatnonzero(scales[: len(PROPERTIES)]).tolist():
                name = f"{column.name}: {PROPERTIES[at]}"
                properties += [(at, Column(name, "number", "value", "", centers[at], scales[at]))]
        return cls(centers, factors / (np.linalg.norm(factors * scales) or 1), tuple(properties))

    def wide(self, vectors: FloatArray) -> FloatArray:
        return np.nan_to_num((vectors - self.centers) * self.factors)

    def plain(self, vectors: FloatArray) -> list[FloatArray]:
        centred = np.nan_to_num(vectors - self.centers)
        return [centred[:, [at]] / column.scale for at, column in self.properties]


@dataclass(frozen=True)
class Encoders:
    """A pool's encoders: the ``sources`` to embed with, where None is the default, the columns of
    ``molecules``, and the ``names`` of those that a study has had so far."""

    sources: Mapping[Method, Path | None] = field(default_factory=dict)
    molecules: tuple[str, ...] = ()
    names: Mapping[Method, str] = field(default_factory=dict)

    @classmethod
    def asked(cls, embed: Any, molecules: Any) -> Encoders:
        """The encoders that the options ``embed`` and ``molecules`` ask for."""
        columns = () if molecules is None else tuple(map(str, np.ravel(molecules)))
        if embed is None or isinstance(embed, bool):
            return cls({Pictures: None, Sentences: None} if embed else {}, columns)
        if not isinstance(embed, str | PathLike):
            raise InputError(f"embed cannot be {quoted(embed)}. Give True, or an encoder's folder.")
        is_visual = ((folder := Path(embed).expanduser().resolve()) / Pictures.files[-1]).exists()
        return cls({Pictures if is_visual else Sentences: folder}, columns)

    @classmethod
    def behind(cls, columns: Iterable[Column]) -> Encoders:
        """The encoders that these columns use."""
        own = [(c, method) for c in columns if (method := method_of(c.embedding))]
        names = {method: str(column.embedding) for column, method in own}
        return cls(dict.fromkeys(names), tuple(c.name for c, m in own if m is Molecules), names)

    def claims(self, source: Source, column: str) -> bool:
        """Whether a column is encoded even if it is the ID."""
        is_pictures = Pictures in self.sources and names_pictures(source.frame[column])
        return is_pictures or source.is_listing or column in map(source.find, self.molecules)

    def applied(
        self, columns: tuple[Column, ...], sample: Table, n_rows: int, group: str | None
    ) -> tuple[Column, ...]:
        """The columns with their encoders. One that is not on this computer is downloaded."""
        found = {c.name: _method(c, sample) for c in columns if self.sources and c.name != group}
        methods = {name: method for name, method in found.items() if method in self.sources}
        if self.sources and not methods and not self.names:
            raise InputError(
                "There is nothing to embed: no feature column holds varied text of two words or "
                "more, or pictures' paths, for this encoder. Leave out --embed (embed= in Python)."
            )
        for given in self.molecules:
            if (name := find_name(given, sample.kinds)) is None:
                raise unknown_column(given, sample.kinds, "The pool", "given as molecules")
            if name not in sample.texts:
                raise InputError(f"Column {quoted(name)} holds no text. Name a column of SMILES.")
            methods[name] = Molecules
        count = n_rows * sum(c.name in methods and c.role != "category" for c in columns)
        if count > MAX_CELLS:
            raise InputError(
                f"There are {count:,} cells to encode, and the limit is {MAX_CELLS:,}. "
                "Encode them with a tool of your own, and give the vectors as a column."
            )
        names = {m: self.names.get(m) or m.name(self.sources.get(m)) for m in methods.values() if m}
        return tuple(_encoded(c, names[m]) if (m := methods.get(c.name)) else c for c in columns)


def _method(column: Column, sample: Table) -> Method | None:
    """Text counts if it is free text, or phrases that are too short for hashed words alone."""
    if column.kind != "text":
        return None
    if names_pictures(cells := sample.texts[column.name].drop_nulls()):
        return Pictures
    is_phrases = cells.n_unique() > 1 and 2 * cells.str.contains(_PHRASE).sum() > len(cells)
    return Sentences if column.role == "words" or (column.role == "unused" and is_phrases) else None


def _encoded(column: Column, name: str) -> Column:
    method = column_encoder(name).method
    how = f"as {method.noun}s, encoded by {method.source}"
    # A reagent has effects of its own, beside those that its structure tells.
    if column.role == "category" and isinstance(method, Molecules):
        return replace(column, treatment=f"{column.treatment}; also {how}", embedding=name)
    return Column(column.name, "text", "encoded", f"used {how}", blank=column.blank, embedding=name)
