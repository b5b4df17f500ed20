"""What each of our stored classes holds, one line a tag. From the folder `tests`, update it with:

    python -m storage.snapshot

It refuses to record a change that has no upgrade in the registry.
"""

import inspect
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sklearn.base import is_classifier
from storage.archives import manifest_of
from support.estimators import NAMES
from support.released_files import LABELS, VALUES, X, build, fitted

from committee import save
from committee.core.base import SingleModel
from committee.data.records import is_record
from committee.storage.registry import BY_TAG
from committee.storage.state import field_names

PATH = Path(__file__).with_name("stored_classes.txt")
HEADER = "# tag version | parameters or fields | fitted attributes. See snapshot.py.\n"
OURS = {tag: entry for tag, entry in sorted(BY_TAG.items()) if entry.is_ours}

# These switch on further fitted attributes, in the estimators that have them.
_OPTIONS = {
    "oob_score": True,
    "bootstrap": True,
    "n_estimators": 30,
    "keep_targets": True,
    "n_iter_no_change": 2,
}


class Stored(NamedTuple):
    version: int
    declared: frozenset[str]
    fitted: frozenset[str]

    @property
    def names(self):
        return self.declared | self.fitted


def _models():
    """Every kind is fitted by itself too, since rounding can decide which a committee keeps."""
    yield from map(fitted, NAMES)
    for model in map(build, NAMES):
        if options := {key: _OPTIONS[key] for key in _OPTIONS if key in model.get_params(False)}:
            yield model.set_params(**options).fit(X, LABELS if is_classifier(model) else VALUES)
    for tag, entry in OURS.items():
        if issubclass(entry.resolve(), SingleModel) and not tag.startswith("blend"):
            task = "Classifier" if tag.endswith("classifier") else "Regressor"
            booster = [build(f"GradientBoosting{task}")] if tag.startswith("oblique") else []
            model = entry.resolve()(*booster)
            yield model.fit(X, LABELS if is_classifier(model) else VALUES)


@cache
def current():
    seen = defaultdict(set)
    with tempfile.TemporaryDirectory() as folder:
        for model in _models():
            save(model, path := Path(folder, "model.committee"))
            for description in manifest_of(path)["objects"]:
                seen[description.get("tag")].update(description.get("state", ()))
    found = {}
    for tag, entry in OURS.items():
        cls = entry.resolve()
        declared = frozenset(
            field_names(cls) if is_record(cls) else inspect.signature(cls).parameters
        )
        found[tag] = Stored(entry.version, declared, frozenset(seen[tag] - declared))
    return found


def recorded():
    found = {}
    for line in PATH.read_text("utf-8").splitlines()[1:]:
        (tag, version), declared, attributes = (part.split() for part in line.split("|"))
        found[tag] = Stored(int(version), frozenset(declared), frozenset(attributes))
    return found


def missing_upgrades(before, now):
    """An instruction for each tag whose upgrades do not lead from the one snapshot to the other."""
    for tag, old in before.items():
        if tag not in now or now[tag].version < old.version:
            yield f"{tag}: files hold this tag at version {old.version}, so it must stay."
            continue
        try:
            upgraded = BY_TAG[tag].upgrade(dict.fromkeys(old.names), old.version).keys()
        except (TypeError, AttributeError):  # A custom upgrade needs real values to work on.
            continue
        gained, lost = sorted(now[tag].names - upgraded), sorted(upgraded - now[tag].names)
        if gained or lost:
            yield (
                f"{tag}: it gained {gained} and lost {lost}, and older files would not. Append "
                "added(name=the value that keeps the old behaviour), renamed(old='new') or "
                "removed('name') to its entry in committee/storage/registry.py."
            )


def main():
    if problems := list(missing_upgrades(recorded(), current())):
        sys.exit("\n".join(problems))
    lines = [
        " ".join([tag, str(each.version), "|", *sorted(each.declared), "|", *sorted(each.fitted)])
        for tag, each in current().items()
    ]
    PATH.write_text(HEADER + "\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
