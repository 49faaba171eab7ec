"""The directory in which a sweep keeps its finished chunks."""

import io
import json
import os
import re
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from .._jax.jaxprs import Numbers
from .fingerprint import Fingerprint, difference
from .probes import Output
from .request import Members
from .table import Column

Directory = str | os.PathLike[str]

_FORMAT = 1
_KIND = "fracjax sweep"
_HEADER, _FINGERPRINT = "sweep.json", "fingerprint.npz"
_CHUNK = re.compile(r"chunk-\d+\.npz")
_UNFINISHED = re.compile(rf"({_HEADER}|{_FINGERPRINT}|{_CHUNK.pattern})\.partial")


class _Header(TypedDict):
    """The contents of sweep.json. Its `settings` are those that are words."""

    kind: str
    format: int
    id: str
    jax: str
    settings: dict[str, str]


def read_directory(directory: Directory | None) -> Path | None:
    """The user's `directory` argument."""
    if directory is None:
        return None
    if not isinstance(directory, str | os.PathLike) or directory == "":
        raise TypeError(
            f"directory must be a path, but is {directory!r}. Give the name of a "
            "folder for this sweep alone, or None."
        )
    return Path(directory).expanduser().absolute()


class Store:
    """A directory that holds one sweep. It is written to only once that is certain."""

    def __init__(self, path: Path, fingerprint: Fingerprint):
        self._path = path
        if not (path / _HEADER).exists():
            self._claim(fingerprint)
        header = self._header()
        self._id = header["id"]
        stored = self._read(_FINGERPRINT)
        if stored is None and self._named(_CHUNK):
            raise self._refusal(f"has chunks, but its {_FINGERPRINT} is lost or broken")
        if stored is None:  # Stopped between its first two files, so it holds nothing.
            self._start(fingerprint)
        elif clause := difference(_unpack(header, stored), fingerprint):
            raise self._refusal(f"holds another sweep: {clause}")

    def chunks(self) -> Iterator[tuple[Members, list[Column]]]:
        """The members and columns of each intact chunk. Then clear away the others."""
        broken = self._named(_UNFINISHED)
        for name in self._named(_CHUNK):
            if (arrays := self._read(name)) is None:
                broken.append(name)
            else:
                members = arrays.pop("members")
                yield members, [arrays[key] for key in _column_names(len(arrays))]
        for name in broken:
            (self._path / name).unlink()

    def save(self, members: Members, columns: Sequence[Column]) -> None:
        """Write one chunk."""
        arrays = dict(zip(_column_names(len(columns)), columns, strict=True))
        self._write_arrays(f"chunk-{members[0]:09d}.npz", arrays | {"members": members})

    def _claim(self, fingerprint: Fingerprint) -> None:
        if self._path.exists() and not self._path.is_dir():
            raise self._refusal("is a file")
        self._path.mkdir(parents=True, exist_ok=True)
        if others := sorted({*os.listdir(self._path)} - {*self._named(_UNFINISHED)}):
            raise self._refusal(f"holds {others[0]!r}, but no sweep")
        self._start(fingerprint)

    def _start(self, fingerprint: Fingerprint) -> None:
        self._id = uuid.uuid4().hex
        words, arrays = _pack(fingerprint)
        header = _Header(
            kind=_KIND,
            format=_FORMAT,
            id=self._id,
            jax=fingerprint.release,
            settings=words,
        )
        self._write(_HEADER, json.dumps(header, indent=2).encode() + b"\n")
        self._write_arrays(_FINGERPRINT, arrays)

    def _header(self) -> _Header:
        try:
            header = json.loads((self._path / _HEADER).read_bytes())
        except ValueError:
            header = None
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            raise self._refusal(f"has a {_HEADER} that is broken, or not a sweep's")
        if header.get("format") != _FORMAT:
            raise ValueError(
                f"{self._path} holds a sweep in format {header.get('format')}, and "
                f"this fracjax reads format {_FORMAT}. Upgrade fracjax, or give "
                "another directory."
            )
        return cast(_Header, header)

    def _read(self, name: str) -> dict[str, Numbers] | None:
        """The arrays of a file, or None if it is absent or broken."""
        path = self._path / name
        arrays = _intact_arrays(path.read_bytes()) if path.exists() else None
        if arrays is not None and str(arrays.pop("id", None)) != self._id:
            raise self._refusal(f"holds a {name} that another sweep wrote")
        return arrays

    def _write_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, id=self._id, **arrays)
        self._write(name, buffer.getvalue())

    def _write(self, name: str, data: bytes) -> None:
        """Make the file appear whole or not at all."""
        unfinished = self._path / f"{name}.partial"
        with unfinished.open("wb") as file:
            file.write(data)
            # A chunk that a power cut breaks is computed again, and need not wait.
            if not _CHUNK.fullmatch(name):
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(self._path / name)

    def _named(self, pattern: re.Pattern[str]) -> list[str]:
        return sorted(filter(pattern.fullmatch, os.listdir(self._path)))

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The directory {self._path} {reason}. Nothing in it was changed. Give a "
            "new or empty directory, or resume with the sweep that it was made for."
        )


def _column_names(count: int) -> list[str]:
    return [f"values_{i}" for i in range(count - 2)] + ["result", "failure_time"]


def _intact_arrays(data: bytes) -> dict[str, Numbers] | None:
    try:
        if zipfile.ZipFile(io.BytesIO(data)).testzip() is not None:
            return None
        return dict(np.load(io.BytesIO(data), allow_pickle=False))
    except Exception:  # Which one `zipfile` raises depends on where the damage is.
        return None


def _pack(fingerprint: Fingerprint) -> tuple[dict[str, str], dict[str, Numbers]]:
    """Words for the header, and arrays whose names begin with their role."""
    settings = fingerprint.settings.items()
    words = {name: x for name, x in settings if isinstance(x, str)}
    arrays = {f"setting {name}": x for name, x in settings if not isinstance(x, str)}
    for name, output in fingerprint.outputs.items():
        arrays |= {f"output {name}": output.values, f"slack {name}": output.slack}
    arrays["constants"] = fingerprint.constants
    return words, arrays


def _unpack(header: _Header, arrays: dict[str, Numbers]) -> Fingerprint:
    def named(role: str) -> dict[str, Numbers]:
        keys = [key for key in arrays if key.startswith(role)]
        return {key.removeprefix(role): arrays[key] for key in keys}

    slack = named("slack ")
    outputs = {name: Output(x, slack[name]) for name, x in named("output ").items()}
    settings = {**header["settings"], **named("setting ")}
    return Fingerprint(settings, outputs, arrays["constants"], header["jax"])
