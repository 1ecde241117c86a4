"""Pretrained networks that turn a text or a picture into a vector of unit length.

A network's name is ``SOURCE@DIGEST:SETTING:...``. Columns store it, so that a stored model gets
the vectors that it was fitted on, or refuses. Only making a name downloads anything.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.errors import InputError, listed
from fewlabels._core.progress import progress
from fewlabels._tables.formats.pictures import picture_path, read_picture

_TOKENS = 256
_TRUNCATION = {"direction": "Right", "strategy": "LongestFirst", "stride": 0}
_BATCH_TOKENS = 1024
# Each takes the tokens' vectors, of shape (n_texts, n_tokens, width), for unpadded texts.
_POOLINGS = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "lasttoken": lambda tokens: tokens[:, -1],
}

# Seven patches a side. DINOv2's own 224 pixels take six times as long.
_PIXELS = 98
_BATCH_PICTURES = 8


class Network:
    """The files of a network: the default's in the hub's cache, or another's in a folder."""

    prefix, noun, extra, default, revision = "", "", "", "", ""
    files: tuple[str, ...]
    libraries: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.source, _, rest = name.removeprefix(self.prefix).rpartition("@")
        self._digest, *self._settings = rest.split(":")

    @classmethod
    def _named(cls, folder: Path | None, *settings: object) -> str:
        with cls._usable(source := str(folder or cls.default)):
            digest = _digest(cls._paths(source, may_download=True))
        return ":".join([f"{cls.prefix}{source}@{digest}", *map(str, settings)])

    def _checked_paths(self) -> list[Path]:
        if _digest(paths := self._paths(self.source, may_download=False)) != self._digest:
            raise InputError(
                f"The encoder {self.source} has changed since the rows were embedded, so its "
                "vectors would mean something else. Restore it, or start again."
            )
        return paths

    @classmethod
    def _paths(cls, source: str, may_download: bool) -> list[Path]:
        if source != cls.default:
            paths = [Path(source, name) for name in cls.files]
            paths = [path if path.exists() else Path(source, path.name) for path in paths]
            if not all(path.is_file() for path in paths):
                raise InputError(
                    f"{source} is not the folder of a {cls.noun} encoder. Give one that has "
                    f"{listed(cls.files)}."
                )
            return paths
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        found = [try_to_load_from_cache(source, n, revision=cls.revision) for n in cls.files]
        if all(isinstance(path, str) for path in found):
            return [Path(str(path)) for path in found]
        if not may_download:
            raise InputError(
                f"The encoder {source} is not on this computer, and nothing is downloaded unasked. "
                f"To fetch it, run: hf download {source} {' '.join(cls.files)} "
                f"--revision {cls.revision}"
            )
        progress(f"Downloading {source} (90 MB)")
        try:
            return [Path(hf_hub_download(source, n, revision=cls.revision)) for n in cls.files]
        except Exception as error:
            raise InputError(
                f"The encoder {source} could not be downloaded ({type(error).__name__}). Check the "
                "connection to the Hugging Face hub, or name an encoder's folder."
            ) from error

    @classmethod
    @contextmanager
    def _usable(cls, source: str) -> Iterator[None]:
        """Turn the libraries' exceptions into messages. Without one, a download would be wasted."""
        if absent := [name for name in cls.libraries if find_spec(name) is None]:
            raise InputError(
                f"Embedding {cls.noun}s needs {absent[0]}. "
                f"Install it with: pip install 'fewlabels[{cls.extra}]'"
            )
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The encoder {source} cannot be used ({str(error)[:300]}). Give another, or "
                "leave the choice to --embed (embed=True in Python)."
            ) from error


class Sentences(Network):
    """A sentence encoder in the ONNX format, with the settings of sentence-transformers."""

    noun, extra, libraries = "text", "embed", ("onnxruntime", "tokenizers", "huggingface_hub")
    # all-MiniLM-L6-v2 (Reimers and Gurevych, 2019), in the form that needs no torch.
    default, revision = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
    files = ("onnx/model.onnx", "tokenizer.json")

    def key(self, cell: str | None, _folder: Path | None) -> str:
        return cell or ""

    def encode(self, cells: list[Any], _folder: Path | None) -> Iterator[tuple[Any, Any]]:
        tokenizer, session, pooling = self._parts
        # Texts of one length need no padding, which would take time and change their last digits.
        by_length: dict[int, list[Any]] = {}
        for cell in cells:
            by_length.setdefault(len(tokenizer.encode(cell or "").ids) or 1, []).append(cell)
        for length, own in by_length.items():
            for start in range(0, len(own), step := _BATCH_TOKENS // length or 1):
                some = own[start : start + step]
                ids = np.array([list(tokenizer.encode(cell or "").ids) or [0] for cell in some])
                given = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
                given["position_ids"] = np.indices(ids.shape)[1]
                with self._usable(self.source):
                    inputs = {each.name: given[each.name] for each in session.get_inputs()}
                    vectors = session.run(None, inputs)[0]
                    vectors = _unit(pooling(vectors) if vectors.ndim == 3 else vectors)
                yield from zip(some, vectors, strict=True)

    @classmethod
    def name(cls, folder: Path | None) -> str:
        with cls._usable(str(folder)):
            return cls._named(folder, *cls._settings_in(folder) if folder else ("mean", _TOKENS))

    @staticmethod
    def _settings_in(folder: Path) -> tuple[str, int]:
        """The pooling, and the most tokens to read. Any setting that is not followed is refused."""
        modules = {m["type"].split(".")[-1]: m["path"] for m in _json(folder / "modules.json")}
        pooling = _json(folder / modules.get("Pooling", "1_Pooling") / "config.json")
        flags = [key[13:] for key, on in pooling.items() if on and key.startswith("pooling_mode_")]
        modes = np.ravel(pooling.get("pooling_mode") or flags or "mean").tolist()
        mode = " with ".join(modes).removesuffix("_tokens").removesuffix("_token")
        own = _json(folder / "sentence_bert_config.json")
        prompts = _json(folder / "config_sentence_transformers.json")
        unknown = [f"a {m} layer" for m in modules.keys() - {"Transformer", "Pooling", "Normalize"}]
        unknown += [f"the pooling {mode}"] * (mode not in _POOLINGS)
        unknown += ["do_lower_case"] * bool(own.get("do_lower_case"))
        unknown += ["a prompt"] * bool(prompts.get("default_prompt_name"))
        if unknown:
            raise ValueError(f"it has {unknown[0]}, which fewlabels cannot apply")
        # A tokenizer without a limit states an enormous one.
        stated = _json(folder / "tokenizer_config.json").get("model_max_length", np.inf)
        stated = min(stated, _json(folder / "config.json").get("max_position_embeddings", np.inf))
        return mode, int(own.get("max_seq_length") or (stated if stated < 1e9 else _TOKENS))

    @cached_property
    def _parts(self) -> tuple[Any, Any, Any]:
        with self._usable(self.source):
            from onnxruntime import InferenceSession
            from tokenizers import Tokenizer

            network, words = self._checked_paths()
            # A stored name without settings stands for these.
            is_first = _json(words.parent / "1_Pooling/config.json").get("pooling_mode_cls_token")
            mode, length = self._settings or ("cls" if is_first else "mean", str(_TOKENS))
            truncation = _TRUNCATION | {"max_length": int(length)}
            stored = _json(words) | {"padding": None, "truncation": truncation}
            tokenizer: Any = Tokenizer.from_str(json.dumps(stored))
            # From version 1 of that library, only a compiled one encodes.
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            session = InferenceSession(str(network), providers=["CPUExecutionProvider"])
            return tokenizer, session, _POOLINGS[mode]


class Pictures(Network):
    """A vision model of the transformers library. Its pooled output is a picture's vector."""

    prefix, noun, extra, libraries = "pictures:", "picture", "pictures", ("torch", "transformers")
    # DINOv2 (Oquab and others, 2023).
    default, revision = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    files = ("model.safetensors", "config.json", "preprocessor_config.json")

    @classmethod
    def name(cls, folder: Path | None) -> str:
        """The default scales a whole picture to a square. Another takes its own steps."""
        return cls._named(folder) if folder else cls._named(None, _PIXELS)

    def key(self, cell: str | None, folder: Path | None) -> str:
        """A digest of the content would have every command read every picture."""
        with suppress(OSError, ValueError):
            status = (path := picture_path(cell or "", folder)).stat()
            return ascii((str(path), status.st_size, status.st_mtime_ns))
        return ascii(cell)

    def encode(self, cells: list[Any], folder: Path | None) -> Iterator[tuple[Any, Any]]:
        for start in range(0, len(cells), _BATCH_PICTURES):
            batch = {}
            for cell in cells[start : start + _BATCH_PICTURES]:
                picture = read_picture(picture_path(cell, folder)) if cell else ""
                if isinstance(picture, str):
                    yield cell, picture
                else:
                    batch[cell] = self._parts[0](picture, return_tensors="pt").pixel_values
            if batch:
                import torch

                with self._usable(self.source), torch.inference_mode():
                    output = self._parts[1](pixel_values=torch.cat([*batch.values()]))
                    vectors = _unit(output.pooler_output.flatten(1).numpy())
                yield from zip(batch, vectors, strict=True)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        with self._usable(self.source):
            from transformers import AutoImageProcessor, AutoModel
            from transformers.utils import logging

            folder, steps = self._checked_paths()[0].parent, {}
            for side in map(int, self._settings):
                steps = {"size": {"height": side, "width": side}, "do_center_crop": False}
            logging.disable_progress_bar()
            safely = {"local_files_only": True, "trust_remote_code": False}
            network, loading = AutoModel.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **safely
            )
            # The library fills them at random, and differently each time.
            if missing := sorted(loading["missing_keys"]):
                raise ValueError(f"it has no weights for {missing[0]}")
            return AutoImageProcessor.from_pretrained(folder, **steps, **safely), network.float()


def _unit(vectors: NDArray[Any]) -> NDArray[np.float16]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-30)).astype(np.float16)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
