"""The separation measures as tables, for a report and for the ``separation`` command."""

from collections.abc import Mapping, Sequence

from hqnn_forge._text import Record, figure, printable

Cells = tuple[list[list[str]], str]
"""The rows of a table, and the alignments of its columns."""

_MEASURES = {  # the full name, and a short one for a column's heading
    "mean_within_distance": ("distance within classes", "within"),
    "mean_between_distance": ("distance between classes", "between"),
    "distance_ratio": ("distance ratio", "ratio"),
    "fisher_ratio": ("Fisher ratio", "Fisher"),
    "effective_rank": ("effective rank", "rank"),
    "kernel_alignment": ("kernel alignment", "alignment"),
}


def separation_table(records: Mapping[str, Record], class_sizes: Sequence[int]) -> Cells:
    """Separation measures of the same two classes: a row a measure, a column a record."""
    widths = dict.fromkeys(record["n_features"] for record in records.values())
    chance = [_chance_fisher_ratio(width, class_sizes) for width in widths]
    by_chance = f"about {' and '.join(filter(None, chance))} by chance"
    references = {
        "distance_ratio": "about 1 by chance",
        "fisher_ratio": by_chance if all(chance) else "too few rows for a chance level",
        "effective_rank": f"at most {' and '.join(map(figure, widths))}",
        "kernel_alignment": "at most 1",
    }
    rows = [["", *records, ""]] if any(records) else []
    for key, (name, _) in _MEASURES.items():
        cells = [_with_error(record, key) for record in records.values()]
        rows.append([name, *cells, references.get(key, "")])
    return rows, "<" + ">" * len(records) + "<"


def _chance_fisher_ratio(width: int, class_sizes: Sequence[int]) -> str | None:
    """Its mean for two classes that do not differ, from Hotelling's T².

    None with hardly more rows than columns, where random labels score anything up to infinity.
    """
    n_rows = sum(class_sizes)
    if n_rows - width < 6:
        return None
    inflation = (n_rows - 2) / (n_rows - width - 3)
    return figure(inflation * width * sum(1 / size for size in class_sizes), 2)


def separation_table_by_class(records: Mapping[str, Record]) -> Cells:
    """Separation measures of each class against the rest: a row a class."""
    rows = [["class", *(short for _, short in _MEASURES.values())]]
    for name, record in records.items():
        rows.append([printable(name), *(_with_error(record, key) for key in _MEASURES)])
    return rows, "<" + ">" * len(_MEASURES)


def _with_error(record: Record, key: str) -> str:
    """A figure of a record, with its standard error where it was estimated."""
    error = record.get("standard_errors", {}).get(key)
    return figure(record[key]) + (f" ± {figure(error, 2)}" if error else "")
