"""Saved rows as Markdown."""

import math
import re

from bench.harness import duration

FIRST_CALL = "First "  # how such a row's name begins
USUAL_SECONDS = 0.005
HEADER = (
    "| Work | Ours | MB | Core | Fastest alternative | Speed-up | Goal | Others |\n"
    "|---|--:|--:|--:|---|--:|--:|---|"
)


def title(area):
    return "C++" if area == "cpp" else area.replace("_", " ").capitalize()


def gain(row, rival):
    return rival["seconds"] / row["seconds"]


def misses(row, rival):
    return gain(row, rival) < (rival["goal"] or 0)


def is_over_limit(row):
    return row["limit"] is not None and row["seconds"] > row["limit"]


def is_missed(row):
    return is_over_limit(row) or any(misses(row, rival) for rival in row["rivals"])


def is_usual(row):
    is_warm = row["core_share"] is not None and not row["work"].startswith(FIRST_CALL)
    return is_warm and row["seconds"] >= USUAL_SECONDS


def factor(value):
    """Rounded down, so that a miss never shows as its goal."""
    digits = 0 if value >= 10 else 1 if value >= 2 else 2
    return f"{math.floor(value * 10**digits) / 10**digits:,.{digits}f}x"


def bold(text, condition):
    return f"**{text}**" if condition else text


def speed_up(row, rival):
    return bold(factor(gain(row, rival)), misses(row, rival))


def aside(row, rival):
    return f"{rival['name']} {speed_up(row, rival)}" + f" of {rival['goal']}x" * misses(row, rival)


def line(row):
    """A figure that misses its goal is bold."""
    first = row["rivals"][:1]
    goals = [f"{round(rival['goal'], 2):g}x" for rival in first if rival["goal"]]
    goals += [duration(row["limit"])] if row["limit"] else []
    cells = [
        row["work"],
        bold(duration(row["seconds"]), is_over_limit(row)),
        f"{row['megabytes']:.0f}",
        "" if row["core_share"] is None else f"{row['core_share']:.0%}",
        *([first[0]["name"], speed_up(row, first[0])] if first else ["", ""]),
        ", ".join(goals),
        "; ".join(aside(row, rival) for rival in row["rivals"][1:]),
    ]
    return "| " + " | ".join(cells) + " |"


def table(rows):
    return "\n".join([HEADER, *map(line, rows)]) if rows else ""


def all_rows(records):
    return [row for record in records.values() for row in record["rows"].values()]


def missed(records):
    rows = all_rows(records)
    short = list(filter(is_missed, rows))
    shares = [row["core_share"] for row in rows if is_usual(row)]
    verdict = (
        f"Of the {len(shares)} warm calls of {duration(USUAL_SECONDS)} or more, "
        f"{sum(share > 0.8 for share in shares)} spend over 80% of their time in the core. "
        f"{len(rows) - len(short)} of {len(rows)} rows meet their goals for speed."
    )
    return f"{verdict} These do not:\n\n{table(short)}" if short else verdict


def machines(records):
    def describe(processor, cores, instruction_set, gigabytes, versions):
        packages = ", ".join(f"{name} {version}" for name, version in versions.items())
        return f"{processor}, {cores} cores, {instruction_set}, {gigabytes} GB. {packages}."

    return "\n\n".join(dict.fromkeys(describe(**record["machine"]) for record in records.values()))


def sections(records):
    parts = []
    for area, record in records.items():
        parts += [f"### {title(area)}", record["about"], table(record["rows"].values())]
        parts += ["\n".join(record["notes"])]
    return "\n\n".join(filter(None, parts))


def fill(page, records):
    """The page with new text between each ``<!-- NAME -->`` and ``<!-- /NAME -->``."""
    parts = {"machine": machines(records), "missed": missed(records), "tables": sections(records)}
    marked = re.compile(rf"<!-- ({'|'.join(parts)}) -->.*?<!-- /\1 -->", re.DOTALL)
    return marked.sub(lambda at: f"<!-- {at[1]} -->\n\n{parts[at[1]]}\n\n<!-- /{at[1]} -->", page)
