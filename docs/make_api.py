"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
import textwrap
from pathlib import Path

import committee
from committee import analysis
from committee.analysis.conformal_prediction import Conformal
from committee.analysis.diagnostics.resampling import BiasVariance, BootstrapError
from committee.analysis.explain.contributions import Contributions
from committee.reporting import plots

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

`docs/make_api.py` writes this page from the docstrings, whose examples run in the tests. Import
each name from the module in its heading. Every estimator also has scikit-learn's `score`,
`get_params` and `set_params`."""
TABLES = {"Parameters": "Parameter", "Attributes": "Attribute", "Raises": "Raises"}
PLUMBING = {"get_params", "set_params", "get_metadata_routing"}


def groups():
    exported = [getattr(committee, name) for name in committee.__all__]
    return {
        "Estimators, in `committee`": list(filter(inspect.isclass, exported)),
        "Functions, in `committee`": list(filter(inspect.isfunction, exported)),
        "Analysis, in `committee.analysis`": [getattr(analysis, name) for name in analysis.__all__],
        "Plots, in `committee.reporting.plots`": [
            plot for name, plot in sorted(vars(plots).items()) if name.startswith("plot_")
        ],
        "What the analyses return": [BiasVariance, BootstrapError, Conformal, Contributions],
    }


def signature(thing):
    """Without `self` and the annotations, whose text differs between Python's versions."""
    bare = [
        each.replace(annotation=each.empty)
        for name, each in inspect.signature(thing).parameters.items()
        if name != "self"
    ]
    return f"{thing.__name__}{inspect.Signature(bare)}"


def cell(text):
    return " ".join(re.sub(r"(?m)^ *- ", "<br>• ", text).replace("|", r"\|").split())


def table(heading, body):
    """Entries of the form `name : type`, each with indented lines below it."""
    rows = [f"| {heading} | Meaning |", "|---|---|"]
    for entry in re.split(r"\n(?=\S)", body):
        first, _, meaning = entry.partition("\n")
        names, _, kind = first.partition(" : ")
        words = f"*{cell(kind)}*<br>{cell(meaning)}" if kind and meaning else cell(kind or meaning)
        rows.append(f"| `{names}` | {words} |")
    return "\n".join(rows)


def prose(text):
    words, prompt, example = text.partition(">>> ")
    return f"{words}```pycon\n{prompt}{example}\n```" if prompt else words


def sections(docstring):
    """A NumPy-style docstring as blocks of Markdown."""
    summary, *rest = re.split(r"\n\n+(\w+)\n-+\n", docstring)
    yield prose(summary)
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in TABLES:
            yield table(TABLES[title], body)
        elif title == "Examples":
            yield prose(body)
        else:  # a type with indented lines below it, or free text
            yield f"**{title}:** " + re.sub(r"\A(\S+)\n +", r"`\1`. ", body).replace("\n    ", "\n")


def methods(kind):
    """Those with a line of description in a table, and the others in full."""
    rows, blocks = [], []
    for name in sorted(set(dir(kind)) - PLUMBING):
        method = inspect.unwrap(getattr(kind, name, None))
        is_ours = inspect.isfunction(method) and method.__module__.startswith("committee.")
        if not is_ours or name.startswith("_"):
            continue
        if "\n" in (docstring := inspect.getdoc(method)):
            blocks += [f"#### `{signature(method)}`", *sections(docstring)]
        else:
            rows.append(f"| `{signature(method)}` | {cell(docstring)} |")
    return ["\n".join(["| Method | Meaning |", "|---|---|", *rows])] * bool(rows) + blocks


def entry(thing):
    call = textwrap.fill(signature(thing), 96, subsequent_indent="    ", break_on_hyphens=False)
    blocks = [f"### {thing.__name__}", f"```text\n{call}\n```", *sections(inspect.getdoc(thing))]
    return blocks + (methods(thing) if inspect.isclass(thing) else [])


def page():
    contents, blocks = [], []
    for title, things in groups().items():
        links = ", ".join(f"[{each.__name__}](#{each.__name__.lower()})" for each in things)
        contents.append(f"- **{title}:** {links}")
        blocks += [f"## {title}", *(block for thing in things for block in entry(thing))]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
