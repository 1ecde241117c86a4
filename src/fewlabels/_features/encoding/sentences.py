"""Text as the vectors of a pretrained sentence encoder. Each distinct text is embedded once."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.progress import advance, progress
from fewlabels._core.threads import stop_if_asked
from fewlabels._features.encoding.columns import Column
from fewlabels._tables.table import Table

if TYPE_CHECKING:
    import polars as pl

# all-MiniLM-L6-v2 (Reimers and Gurevych, 2019), in the form that needs no torch.
DEFAULT = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model.onnx", "tokenizer.json")

_TRUNCATION = {"max_length": 256, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
_BATCH_TOKENS = 1024
MAX_TEXTS = 500_000
_PHRASE = r"\p{L}{2}\S*\s+\p{L}|[\p{Han}\p{Hiragana}\p{Katakana}]{3}"


def named_encoder(embed: Any) -> str | None:
    """What a column stores of its encoder: where it is, and a digest. Only this downloads."""
    if embed is None or embed is False:
        return None
    if not isinstance(embed, bool | str | PathLike):
        raise InputError(f"embed cannot be {quoted(embed)}. Give True, or an encoder's folder.")
    source = DEFAULT if isinstance(embed, bool) else str(Path(embed).expanduser().resolve())
    name = f"{source}@{_digest(_paths(source, may_download=True))}"
    _ = sentence_encoder(name).width  # An encoder that cannot be used is refused at once.
    return name


def embedded(
    columns: tuple[Column, ...], sample: Table, n_rows: int, name: str, group: str | None
) -> tuple[Column, ...]:
    """Give the encoder the free text, and phrases that are too short for hashed words alone."""

    def is_text(column: Column) -> bool:
        if column.kind != "text" or column.role != "unused" or column.name == group:
            return column.role == "words"
        cells = sample.texts[column.name].drop_nulls()
        return cells.n_unique() > 1 and 2 * cells.str.contains(_PHRASE).sum() > len(cells)

    if not (chosen := list(filter(is_text, columns))):
        raise InputError(
            "There is nothing to embed: no feature column holds varied text of two words or more. "
            "Leave out --embed (embed= in Python)."
        )
    if n_rows * len(chosen) > MAX_TEXTS:
        raise InputError(
            f"There are {n_rows * len(chosen):,} texts to embed, and the limit is {MAX_TEXTS:,}. "
            "Embed them with a tool of your own, and give the vectors as a column."
        )
    treatment = f"used as free text, hashed into words and embedded by {name.rpartition('@')[0]}"
    own = {c.name: Column(c.name, "text", "words", treatment, embedding=name) for c in chosen}
    return tuple(own.get(column.name, column) for column in columns)


@cache
def sentence_encoder(name: str) -> SentenceEncoder:
    return SentenceEncoder(name)


class SentenceEncoder:
    """``known`` has the vectors so far, by each text's digest. The network waits until needed."""

    def __init__(self, name: str) -> None:
        self.source, _, self._digest = name.rpartition("@")
        self.known: dict[bytes, NDArray[np.float16]] = {}
        self._lock = threading.Lock()

    @cached_property
    def width(self) -> int:
        return int(self._embedded([self._parts[0].encode("A trial.")]).shape[1])

    def encode(self, cells: pl.Series) -> NDArray[np.float64]:
        """Rows of unit length, of shape (n_rows, width). A blank is the empty text."""
        texts = cells.fill_null("").to_list()
        keys = text_keys(texts)
        with self._lock:
            # A model that serves predictions for long must not keep every text.
            if len(self.known) > 2 * MAX_TEXTS:
                self.known.clear()
            self._learn({k: t for k, t in zip(keys, texts, strict=True) if k not in self.known})
            width = len(next(iter(self.known.values()))) if self.known else self.width
            return np.array([self.known[key] for key in keys], np.float64).reshape(-1, width)

    def _learn(self, texts: dict[bytes, str]) -> None:
        if not texts:
            return
        progress(f"Embedding {counted(len(texts), 'text')}")
        tokenizer = self._parts[0]
        # Texts of one length need no padding, which would take time and change their last digits.
        by_length: dict[int, list[bytes]] = {}
        for key, text in texts.items():
            by_length.setdefault(len(tokenizer.encode(text).ids), []).append(key)
        done, total = 0, sum(length * len(keys) for length, keys in by_length.items())
        for length, keys in by_length.items():
            for start in range(0, len(keys), step := _BATCH_TOKENS // max(length, 1)):
                stop_if_asked()
                some = keys[start : start + step]
                vectors = self._embedded([tokenizer.encode(texts[key]) for key in some])
                self.known.update(zip(some, vectors, strict=True))
                advance(done := done + length * len(some), total)

    def _embedded(self, encodings: list[Any]) -> NDArray[np.float16]:
        _, session, takes_first = self._parts
        ids = np.array([list(each.ids) or [0] for each in encodings], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        with _usable(self.source):
            inputs = {each.name: given[each.name] for each in session.get_inputs()}
            vectors = session.run(None, inputs)[0]
            if vectors.ndim == 3:
                vectors = vectors[:, 0] if takes_first else vectors.mean(axis=1)
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors / np.maximum(lengths, 1e-30)).astype(np.float16)

    @cached_property
    def _parts(self) -> tuple[Any, Any, bool]:
        """The tokenizer, the network, and whether a text's vector is that of its first token."""
        network, words = paths = _paths(self.source, may_download=False)
        if _digest(paths) != self._digest:
            raise InputError(
                f"The encoder {self.source} has changed since the rows were embedded, so its "
                "vectors would mean something else. Restore it, or start again."
            )
        with _usable(self.source):
            from onnxruntime import InferenceSession
            from tokenizers import Tokenizer

            stored = json.loads(words.read_bytes()) | {"padding": None, "truncation": _TRUNCATION}
            tokenizer: Any = Tokenizer.from_str(json.dumps(stored))
            # From version 1 of that library, only a compiled one encodes.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            pooling = words.parent / "1_Pooling" / "config.json"
            settings = json.loads(pooling.read_bytes()) if pooling.exists() else {}
            session = InferenceSession(str(network), providers=["CPUExecutionProvider"])
            return tokenizer, session, bool(settings.get("pooling_mode_cls_token"))


def text_keys(texts: list[str]) -> list[bytes]:
    return [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]


def _paths(source: str, may_download: bool) -> list[Path]:
    """The network's file and the tokenizer's."""
    if source != DEFAULT:
        network, words = (Path(source, name) for name in _FILES)
        paths = [network if network.exists() else Path(source, network.name), words]
        if not all(path.is_file() for path in paths):
            raise InputError(
                f"{source} is not the folder of a sentence encoder. Give one that has "
                "tokenizer.json, and model.onnx or onnx/model.onnx."
            )
        return paths
    with _usable(source):
        import onnxruntime  # noqa: F401 - without it, a download would be wasted.
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = [try_to_load_from_cache(DEFAULT, name) for name in _FILES]
    if all(isinstance(path, str) for path in found):
        return [Path(str(path)) for path in found]
    if not may_download:
        raise InputError(
            f"The encoder {DEFAULT} is not on this computer, and nothing is downloaded unasked. "
            f"To fetch it, run: hf download {DEFAULT} {' '.join(_FILES)}"
        )
    progress(f"Downloading {DEFAULT} (90 MB)")
    try:
        return [Path(hf_hub_download(DEFAULT, name)) for name in _FILES]
    except Exception as error:
        raise InputError(
            f"The encoder {DEFAULT} could not be downloaded ({type(error).__name__}). Check the "
            "connection to the Hugging Face hub, or name the folder of an encoder that you have."
        ) from error


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


@contextmanager
def _usable(source: str) -> Iterator[None]:
    """These libraries raise plain exceptions."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Embedding text needs {error.name}. Install it with: pip install 'fewlabels[embed]'"
        ) from None
    except Exception as error:
        raise InputError(
            f"The encoder {source} cannot be used ({str(error)[:300]}). Give a sentence encoder "
            "in the ONNX format, with its tokenizer."
        ) from error
