"""The commands and their help. Each imports its work when it runs, so that help is instant."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from committee import __version__
from committee.cli.options import (
    File,
    IntervalOptions,
    Method,
    ReadingOptions,
    RunOptions,
    SavedModelOptions,
    TrainingOptions,
    with_option_groups,
)
from committee.cli.paths import check_output

app = Typer(add_completion=False, rich_markup_mode=None)
TargetColumn = Annotated[str | None, Option(metavar="COL", help="Default: as in training.")]
WeightColumn = Annotated[str | None, Option(metavar="COL", help="The rows' weights.")]


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"committee {__version__}")
        raise Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Ensemble learning for tables. To see it work: committee demo"""


@contextmanager
def _threads(running: RunOptions) -> Iterator[None]:
    """Hold this library, Arrow and BLAS to `--jobs` threads."""
    if running.jobs is None:
        yield
        return
    import pyarrow
    from threadpoolctl import threadpool_limits

    from committee.parallel.budget import thread_budget

    pyarrow.set_cpu_count(running.jobs)
    with thread_budget(running.jobs), threadpool_limits(running.jobs):
        yield


@app.command()
@with_option_groups
def fit(
    *,
    file: File,
    method: Annotated[Method, Option(help="The kind of ensemble.")] = "auto",
    output: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    calibrate: Annotated[bool, Option("--calibrate", help="Calibrate probabilities.")] = False,
    training: TrainingOptions,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Score a method on held-out rows, then fit it to all."""
    check_output(output, file)
    from committee.cli.cluster import on_cluster
    from committee.cli.fit import run

    reader = reading.reader(file)
    with _threads(running), on_cluster(training.cluster):
        run(
            reader,
            training,
            method=method,
            calibrates=calibrate,
            output=output,
            as_json=running.json,
        )


@app.command()
@with_option_groups
def predict(
    *,
    saved: SavedModelOptions,
    file: File,
    output: Annotated[
        Path | None, Option(metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; default: print.")
    ] = None,
    id: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column too. Repeatable.")
    ] = None,
    interval: IntervalOptions,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Write a prediction for each row of a file."""
    check_output(output, file, saved.model)
    from committee.cli.predict import run

    with _threads(running):
        run(
            saved.load(),
            reading.reader(file),
            output=output,
            ids=id or [],
            interval_options=interval,
            as_json=running.json,
        )


@app.command()
@with_option_groups
def explain(
    *,
    saved: SavedModelOptions,
    file: File,
    row: Annotated[int, Option(min=1, metavar="N", help="The first row of data is 1.")] = 1,
    background: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to compare it with.")
    ] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Members and columns to list.")] = 12,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Show which members and columns decided one row."""
    from committee.cli.explain import run

    with _threads(running):
        background_reader = reading.reader(background) if background else None
        run(
            saved.load(),
            reading.reader(file),
            row=row,
            background_reader=background_reader,
            top=top,
            as_json=running.json,
        )


@app.command()
@with_option_groups
def evaluate(
    *,
    saved: SavedModelOptions,
    file: File,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Score a saved model on a file that has the target."""
    from committee.cli.evaluate import run

    with _threads(running):
        run(
            saved.load(),
            reading.reader(file),
            target_name=target,
            weight_name=weight,
            as_json=running.json,
        )


@app.command()
@with_option_groups
def report(
    *,
    saved: SavedModelOptions,
    file: File,
    output: Annotated[Path, Option(metavar="PAGE", help="The HTML file to write.")],
    target: TargetColumn = None,
    weight: WeightColumn = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    rows: Annotated[bool, Option("--rows/--no-rows", help="Explain a few rows.")] = True,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Write a page on a saved model, from a file that has the target."""
    check_output(output, file, saved.model)
    from committee.cli.report import run

    with _threads(running):
        run(
            saved.load(),
            reading.reader(file),
            target_name=target,
            weight_name=weight,
            output=output,
            title=title,
            show_rows=rows,
            as_json=running.json,
        )


@app.command()
@with_option_groups
def export(
    *,
    saved: SavedModelOptions,
    output: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
    json: Annotated[bool, Option("--json", help="Write JSON, for programs.")] = False,
) -> None:
    """Write a saved model as ONNX, to serve it without this library."""
    check_output(output, saved.model)
    from committee.cli.export import run

    run(saved.load(), output, as_json=json)


@app.command()
@with_option_groups
def compare(
    *,
    file: File,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this method. Repeatable.")
    ] = None,
    training: TrainingOptions,
    reading: ReadingOptions,
    running: RunOptions,
) -> None:
    """Try every method on the same folds."""
    from committee.cli.cluster import on_cluster
    from committee.cli.compare import run

    reader = reading.reader(file)
    with _threads(running), on_cluster(training.cluster):
        run(reader, training, methods=method or [], as_json=running.json)


@app.command()
@with_option_groups
def demo(running: RunOptions) -> None:
    """Race one tree against ensembles on built-in data."""
    from committee.cli.demo import run

    with _threads(running):
        run(as_json=running.json)
