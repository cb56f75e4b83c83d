"""``hqnn-forge xor-study``: the path-kernel paper's experiment."""

import re
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hqnn_forge import _startup, _text
from hqnn_forge._limits import MAX_RANGE_VALUES

from . import options, terminal

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {
    "path_kernel": "path",
    "unthinned_path_kernel": "unthinned",
    "final_tangent_kernel": "final",
    "untrained_tangent_kernel": "untrained",
    "trained_circuit": "circuit",
    "oracle": "oracle",
    "path_minus_final": "path − final",
}


def xor_study(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The study's folder. Name it again to resume.")
    ],
    features: Annotated[
        str, typer.Option(metavar="LIST", help="Numbers of features, and so of qubits.")
    ] = "2..10",
    noise: Annotated[
        str, typer.Option(metavar="LIST", help="Noise levels. A range steps by 0.1.")
    ] = "0.1..1.0",
    layers: Annotated[str, typer.Option(metavar="LIST", help="Depths of the circuit.")] = "1..20",
    repeats: Annotated[
        int, typer.Option(metavar="N", min=1, help="Runs of each combination, on fresh data.")
    ] = 3,
    loss: Annotated[Literal["bce", "mse"], typer.Option(help="The training loss.")] = "bce",
    convention: Annotated[
        Literal["paper", "code"],
        typer.Option(help="Draw the data as the paper says, or as its authors' code does."),
    ] = "paper",
    epochs: Annotated[int, typer.Option(metavar="N", min=1, help="Epochs of training.")] = 1000,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes; by default, one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
) -> None:
    """Reproduce the path-kernel paper's study of the XOR mixture.

    A LIST is a value, a range such as 1..20, or several of these separated by commas.
    """
    from hqnn_forge import study

    grid = study.XorGrid(
        features=[int(value) for value in _values("--features", features, step=Fraction(1))],
        noise=[float(value) for value in _values("--noise", noise, step=Fraction(1, 10))],
        layers=[int(value) for value in _values("--layers", layers, step=Fraction(1))],
        repeats=repeats,
        loss=loss,
        convention=convention,
        epochs=epochs,
        seed=seed,
    )
    with terminal.working():
        _startup.load("hqnn_forge.study.xor")
        results = study.xor_study(out, grid, n_jobs=jobs, scheduler=scheduler)
    records = _pooled(results)
    terminal.show(_describe(records, out), {"format_version": 1, "test_accuracy": records}, as_json)


def _values(option: str, text: str, step: Fraction) -> list[Fraction]:
    """The numbers of a list such as "1..3,8". With a whole `step` they must be whole too."""
    number = r"\s*(\d{1,9})\s*" if step == 1 else r"\s*(\d{0,9}\.?\d{1,18}(?:e-\d\d?)?)\s*"
    values = []
    for part in text.split(","):
        if not (match := re.fullmatch(rf"{number}(?:\.\.{number})?", part)):
            example = "2,4 or 2..10" if step == 1 else "0.1,0.4 or 0.1..1.0"
            raise ValueError(f"{option} takes a list such as {example}, got {text!r}")
        first, last = Fraction(match[1]), Fraction(match[2] or match[1])
        count = (last - first) // step + 1
        if not 0 < count <= MAX_RANGE_VALUES:
            raise ValueError(
                f"{option} takes a rising range of at most {MAX_RANGE_VALUES:,} values, "
                f"got {part!r}"
            )
        values += [first + index * step for index in range(count)]
    return values


def _pooled(results: "pd.DataFrame") -> list[dict[str, Any]]:
    """Each method's mean test accuracy over the depths and the repeats."""
    run = ["features", "noise", "layers", "repeat"]
    runs = results.pivot(index=run, columns="method", values="test_accuracy")
    runs["path_minus_final"] = runs["path_kernel"] - runs["final_tangent_kernel"]
    return [
        {"features": features, "noise": noise, "runs": len(group)}
        | {
            key: {"mean": group[key].mean(), "standard_error": group[key].sem()}
            for key in _HEADINGS
        }
        for (features, noise), group in runs.groupby(level=run[:2])
    ]


def _describe(records: list[dict[str, Any]], out: Path) -> str:
    n_runs = records[0]["runs"]
    rows = [["features", "noise", *_HEADINGS.values()]]
    for record in records:
        cells = [f"{record[key]['mean']:.3f}" for key in _HEADINGS]
        if n_runs > 1:
            cells[-1] += f" ± {record['path_minus_final']['standard_error']:.3f}"
        rows.append([str(record["features"]), f"{record['noise']:g}", *cells])
    lines = [
        f"Mean test accuracy over depths and repeats: {_text.counted(n_runs, 'run')} a row",
        *_text.aligned(rows, ">" * len(rows[0])),
        "",
        "path, unthinned: an SVM on the path kernel, with and without thinning",
        "final, untrained: an SVM on the tangent kernel at the last and the first weights",
        f"The tables and figures are in {_text.printable(str(out))}",
    ]
    return "\n".join(lines)
