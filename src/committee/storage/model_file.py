"""Save and load a model: a zip of JSON and arrays, with no pickle in it."""

import json
import platform
import traceback
from collections.abc import Iterable
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from zipfile import ZipFile

from sklearn.base import BaseEstimator

from committee import __version__
from committee.io.atomic import replacing
from committee.io.option_names import option
from committee.storage import external, format_1_skops
from committee.storage.archive import (
    read_bytes,
    unpacked_size,
    verify_checksums,
    write_bytes,
    write_checksums,
    writing,
)
from committee.storage.decoding import Decoder
from committee.storage.encoding import Encoder
from committee.storage.errors import OtherVersion, Refusal
from committee.storage.registry import entry_tagged

FORMAT = "committee model"
FORMAT_VERSION = 2
MAX_BYTES = 4 * 2**30
_MANIFEST = "model.json"
_MAX_REASON_LENGTH = 300  # An error's text may quote the file.


def save(model: BaseEstimator, path: str | PathLike[str]) -> None:
    """Write a model to one file. An earlier file there stays whole until the new one is.

    >>> import pathlib, tempfile
    >>> from committee import RandomForestRegressor, load
    >>> model = RandomForestRegressor(n_estimators=5).fit([[0], [1]], [3.0, 3.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "forest.committee"))
    ...     load(pathlib.Path(folder, "forest.committee")).predict([[1]])
    array([3.])
    """
    if not _is_estimator(model):
        raise TypeError(f"save(model, path) takes an estimator, not a {type(model).__name__}.")
    with replacing(Path(path)) as file, writing(file) as archive:
        encoder = Encoder(archive)
        root = encoder.encode(model)
        versions = {"committee": __version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in ("numpy", "scikit-learn", "skops")}
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "versions": versions}
        manifest |= {"model": root, "objects": encoder.objects}
        write_bytes(archive, _MANIFEST, json.dumps(manifest, separators=(",", ":")).encode())
        write_checksums(archive)


def load(
    path: str | PathLike[str],
    trusted: Iterable[str | type] | None = (),
    *,
    max_bytes: int = MAX_BYTES,
) -> BaseEstimator:
    """Read a model that `save` or `committee fit` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    trusted : classes, or their full names
        The external types that may be loaded. The error for a file that needs some lists them.
    max_bytes : int, default 4 GiB
        A file that would unpack to more is refused.

    Raises
    ------
    ValueError
        If the file is damaged, from a later version, too large, or holds an untrusted type.
    ImportError
        If committee, or a package that it needs, fails to import or compile.
    """
    if isinstance(trusted, bool | str):
        raise TypeError("trusted takes a list of classes, or of their full names.")
    names = {t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted or ()}
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return _read(archive, names, max_bytes)
        except MemoryError:
            raise
        except Exception as error:  # A damaged file can make a parser raise anything.
            raise _explained(error, path) from error


def _explained(error: Exception, path: str | PathLike[str]) -> Exception:
    reason = f"{type(error).__name__}: {error}"[:_MAX_REASON_LENGTH]
    if isinstance(error, Refusal):
        return ValueError(f"Cannot load {path}: {error}")
    if _is_installation_failure(error):
        return ImportError(
            f"Cannot load {path}: committee, or a package that it needs, does not work in this "
            f"environment ({reason})."
        )
    return ValueError(f"Cannot load {path}: it is damaged, or not a committee model ({reason}).")


def _is_installation_failure(error: Exception) -> bool:
    """Whether it arose while importing a module or compiling a kernel, which no file affects."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "<module>" or package in ("numba", "llvmlite"):
            return True
    return isinstance(error, ImportError)


def _is_estimator(model: object) -> bool:
    return hasattr(model, "get_params") and not isinstance(model, type)


def _read(archive: ZipFile, trusted: set[str], max_bytes: int) -> BaseEstimator:
    size = unpacked_size(archive)
    _check_size(size, max_bytes)
    manifest = json.loads(read_bytes(archive, _MANIFEST))
    try:
        _check_format(manifest)
        verify_checksums(archive)
        _check_tags(manifest["objects"])
        packed = _skops_entries(archive, size, max_bytes)
        _check_trust(packed, manifest, trusted)
        if manifest["format_version"] == 1:
            packed = {name: format_1_skops.migrated(each, trusted) for name, each in packed.items()}
            trusted = trusted | {format_1_skops.REBUILD}
        decoder = Decoder(archive, packed, trusted, max_columns=size)
        for description in manifest["objects"]:
            decoder.add(description)
    except OtherVersion as error:
        writer = str(manifest.get("versions", {}).get("committee", "unknown"))[:_MAX_REASON_LENGTH]
        raise Refusal(
            f"it was written by another version of committee ({writer}; this is {__version__}), "
            f"and {error}. Install that version to load it."
        ) from None
    model = decoder.decode(manifest["model"])
    if not _is_estimator(model):
        raise ValueError("it holds no estimator")
    return model


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(
            f"it would unpack to {size:,} bytes, over the limit of {max_bytes:,}. "
            f"If you expect that, raise {option('max_bytes')}."
        )


def _check_format(manifest: dict) -> None:
    if manifest["format"] != FORMAT or not manifest["format_version"] >= 1:
        raise ValueError("its format is unknown")
    if manifest["format_version"] > FORMAT_VERSION:
        raise OtherVersion(
            f"it has format {manifest['format_version']}, and this one reads up to {FORMAT_VERSION}"
        )


def _check_tags(descriptions: list[dict]) -> None:
    """This comes first, since anything else in a later version's file may look like damage."""
    for description in descriptions:
        match description:
            case {"tag": str(tag), "version": int(tag_version)}:
                entry_tagged(tag, tag_version)


def _skops_entries(archive: ZipFile, size: int, max_bytes: int) -> dict[str, bytes]:
    """They are zips themselves, whose contents count toward the limit too."""
    names = {name for name in archive.namelist() if name.endswith(".skops")}
    packed = {name: read_bytes(archive, name) for name in names}
    _check_size(size + sum(map(external.size_of, packed.values())), max_bytes)
    return packed


def _check_trust(packed: dict[str, bytes], manifest: dict, trusted: set[str]) -> None:
    """An entry's own type counts even where skops trusts it: skops checks no array's content."""
    holding_ours = {each["external"] for each in manifest["objects"] if each.get("holds")}
    needed: set[str] = set()
    for name, content in packed.items():
        inner = external.untrusted_types(content)
        if manifest["format_version"] == 1:  # Ours are migrated, and never imported by these names.
            inner = {each for each in inner if not each.startswith("committee.")}
        needed |= {external.type_of(content, name in holding_ours), *inner}
    if untrusted := sorted(needed - trusted):
        raise Refusal(
            "it holds external types, which a crafted file could abuse. If you trust its source, "
            f"pass {option('trusted', untrusted)}."
        )
