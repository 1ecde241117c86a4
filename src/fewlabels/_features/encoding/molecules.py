"""A molecule, written as SMILES, as RDKit's two-dimensional descriptors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError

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
    """Its name lists its descriptors, since a new release of RDKit may bring more."""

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
