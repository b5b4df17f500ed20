"""Alter model files behind valid checksums, load them and predict, under a cap on memory.

From the tests folder: python -m storage.fuzz FOLDER ROUNDS [SEED]
"""

import io
import json
import random
import resource
import signal
import sys
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from storage.unusual_model import with_unusual_parameters
from support.released_files import X, fitted, output

from committee import load, save

MODELS = ["RandomForestClassifier", "GradientBoostingClassifier", "GradientBoostingRegressor"]
MODELS += ["AdaBoostRegressor", "AdaBoostClassifier", "StackingClassifier"]
ODD_VALUES = [None, True, -1, 0, 1, 2, 300, 2**31 - 1, 2**40, 0.5, "", "softmax", [], {"tuple": []}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def alter_manifest(content, rng):
    manifest = json.loads(content)
    holder, key = rng.choice(list(places(manifest["objects"])))
    n_objects = len(manifest["objects"])
    holder[key] = rng.randrange(n_objects) if key == "ref" else rng.choice(ODD_VALUES)
    return json.dumps(manifest)


def alter_array(content, rng):
    array = np.load(io.BytesIO(content))
    if rng.random() < 0.6 and array.size:
        raw_bytes = array.reshape(-1).view(np.uint8)
        raw_bytes[rng.randrange(len(raw_bytes))] = rng.choice([0, 1, 3, 64, 127, 128, 255])
    elif array.ndim:
        array = rng.choice([array[:-1], array[..., :0], array[None], array.repeat(50, -1)])
    np.save(altered := io.BytesIO(), array)
    return altered.getvalue()


def try_one(path, tables):
    try:
        model = load(path)
    except ValueError:
        return "refused"
    try:
        for table in tables:
            output(model, table)
    except Exception:
        return "raised"
    return "predicted"


def main(folder, n_rounds, seed="0"):
    warnings.simplefilter("ignore")
    path, rng, originals = Path(folder, "altered.committee"), random.Random(seed), []
    tables = [X[:1], pd.concat([X] * 30)]  # Few rows and many take different kernels.
    for model in [*map(fitted, MODELS), with_unusual_parameters()]:
        save(model, path)
        assert try_one(path, tables) == "predicted"
        with zipfile.ZipFile(path) as archive:
            originals.append({name: archive.read(name) for name in archive.namelist()})
        del originals[-1]["checksums.json"]
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    counts = Counter()
    for number in range(int(n_rounds)):
        entries = rng.choice(originals)
        name = rng.choice(["model.json", rng.choice(list(entries))])
        alter = alter_manifest if name == "model.json" else alter_array
        with zipfile.ZipFile(path, "w") as archive:
            for each, content in (entries | {name: alter(entries[name], rng)}).items():
                archive.writestr(each, content)
        print(number, name, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 60)  # This much CPU time ends the process.
        counts[try_one(path, tables)] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
