"""Save and load a model: a zip of JSON and arrays, with no pickle in it."""

import json
import platform
from collections.abc import Iterable
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from committee import __version__
from committee.io.atomic import replacing
from committee.storage import external
from committee.storage.archive import (
    TooLarge,
    read_bytes,
    unpacked_size,
    verify_checksums,
    write_checksums,
    writing,
)
from committee.storage.decoding import Decoder
from committee.storage.encoding import Encoder
from committee.storage.registry import OtherVersion

FORMAT, FORMAT_VERSION = "committee model", 2
MAX_BYTES = 4 * 2**30
_MANIFEST = "model.json"


def save(model: Any, path: str | PathLike[str]) -> None:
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
        archive.writestr(_MANIFEST, json.dumps(manifest, separators=(",", ":")))
        write_checksums(archive)


def load(
    path: str | PathLike[str],
    trusted: Iterable[str | type] | None = (),
    *,
    max_bytes: int = MAX_BYTES,
) -> Any:
    """Read a model that `save` or `committee fit` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    trusted : classes, or their full names
        The foreign types that may be loaded. The error for a file that needs some lists them.
    max_bytes : int, default 4 GiB
        A file that would unpack to more is refused.

    Raises
    ------
    ValueError
        If the file is damaged, newer than this release, too large, or holds an untrusted type.
    """
    if isinstance(trusted, bool | str):
        raise TypeError("trusted takes a list of classes, or of their full names.")
    names = {t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted or ()}
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return _read(archive, names, max_bytes)
        except OtherVersion as error:
            raise ValueError(
                f"Cannot load {path}: it was written by another version of committee, and {error}. "
                "Upgrade committee."
            ) from None
        except (TooLarge, external.Untrusted) as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # whatever a damaged file makes a parser raise
            reason = f"{type(error).__name__}: {error}"[:300]
            raise ValueError(
                f"Cannot load {path}: it is damaged, or not a committee model ({reason})."
            ) from error


def _is_estimator(model: Any) -> bool:
    return hasattr(model, "get_params") and not isinstance(model, type)


def _read(archive: ZipFile, trusted: set[str], max_bytes: int) -> Any:
    size = unpacked_size(archive)
    _check_size(size, max_bytes)
    manifest = json.loads(read_bytes(archive, _MANIFEST))
    _check_format(manifest)
    verify_checksums(archive)
    names = {name for name in archive.namelist() if name.endswith(".skops")}
    packed = {name: read_bytes(archive, name) for name in names}
    _check_size(size + sum(map(external.size_of, packed.values())), max_bytes)
    if untrusted := sorted(set().union(*map(external.types_to_trust, packed.values())) - trusted):
        raise external.Untrusted(
            "it holds foreign types, which a crafted file could abuse. If you trust its source, "
            f"pass trusted={untrusted}, or each of those with --trust."
        )
    decoder = Decoder(archive, packed, trusted)
    for description in manifest["objects"]:
        decoder.add(description)
    model = decoder.decode(manifest["model"])
    if not _is_estimator(model):
        raise ValueError("it holds no estimator")
    return model


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLarge(
            f"it would unpack to {size:,} bytes, over the limit of {max_bytes:,}. "
            "If you expect that, raise max_bytes, or --max-gib."
        )


def _check_format(manifest: dict[str, Any]) -> None:
    if manifest["format"] != FORMAT or not manifest["format_version"] >= 1:
        raise ValueError("its format is unknown")
    if manifest["format_version"] > FORMAT_VERSION:
        raise OtherVersion(
            f"it has format {manifest['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}"
        )
