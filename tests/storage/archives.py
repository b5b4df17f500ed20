"""Read and edit the inside of a model file."""

import io
import json
import zipfile
from pathlib import Path

from committee import load, save


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def manifest_of(path):
    return json.loads(entries_of(path)["model.json"])


def skops_schemas(path):
    packed = [content for name, content in entries_of(path).items() if name.endswith(".skops")]
    return [entries_of(io.BytesIO(each))["schema.json"].decode() for each in packed]


def tagged(manifest, tag):
    return [each for each in manifest["objects"] if each.get("tag") == tag]


def rewrite(path, change=lambda manifest: None, keeps_checksums=False, **entries):
    contents = entries_of(path)
    if not keeps_checksums:
        contents.pop("checksums.json", None)
    manifest = json.loads(contents["model.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (contents | {"model.json": json.dumps(manifest)} | entries).items():
            archive.writestr(name, content)


def reloaded(model, folder, trusted=()):
    path = Path(folder, "model.committee")
    save(model, path)
    return load(path, trusted)
