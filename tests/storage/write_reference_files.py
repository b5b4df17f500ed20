"""Write the reference files of the present format, at the release that introduces it.

From the folder `tests`: python -m storage.write_reference_files

They stand for the files that users hold, so it refuses to run while they exist.
"""

from pathlib import Path

import numpy as np
from storage.archives import manifest_of
from storage.nested_files import TRUSTED, released
from storage.unusual_model import with_unusual_parameters
from support.estimators import NAMES
from support.released_files import fitted, output, references

from committee import save
from committee.storage.model_file import FORMAT_VERSION

HERE = Path(__file__).parent


def tags_in(path):
    return {each["tag"] for each in manifest_of(path)["objects"] if "tag" in each}


def write(folder):
    """Sample models with their outputs, and earlier files saved again, whose outputs are known."""
    for part in (folder, folder / "resaved", folder / "nested"):
        part.mkdir()
    tags = set()
    samples = {name: fitted(name) for name in NAMES} | {"unusual": with_unusual_parameters()}
    for name, model in samples.items():
        save(model, path := folder / f"{name}.committee")
        np.save(path.with_suffix(".npy"), output(model))
        tags |= tags_in(path)
    for reference in references():  # One is kept only if it shows a class that is not yet shown.
        save(reference.load(), path := folder / "resaved" / f"{reference.name}.committee")
        if tags_in(path) <= tags:
            path.unlink()
        else:
            tags |= tags_in(path)
    for name in TRUSTED:
        save(released(name), folder / "nested" / f"{name}.committee")


if __name__ == "__main__":
    write(HERE / f"format_{FORMAT_VERSION}")
