"""Damaged copies of sound files. A loader must read one, or refuse it by its name."""

import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

import duckdb
import numpy as np

from hqnn_forge import Comparison, Report
from hqnn_forge._tables import read_table
from hqnn_forge.kernels import WeightPath
from hqnn_forge.study import XorGrid
from hqnn_forge.study._folder import Folder
from hqnn_forge.study.xor import _results

FORMATS = Path(__file__).parents[1] / "formats"
STUDY_GRID = XorGrid(features=[2], noise=[0.1], layers=[1], repeats=1, epochs=3)
CSV = b"a,b,label\n" + b"".join(b"%d.5,%d,%d\n" % (i, i * i, i % 2) for i in range(8))
FRAGMENTS = (
    b"\0",
    b"\xff\xfe",
    b'"',
    b",",
    b";",
    b"\r",
    b"\n",
    b"-",
    b"1e999",
    b"9" * 30,
    b"[" * 2000,
)
ARRAYS = ([], 1, [[[1.0]]], ["text"], [np.nan] * 4, [1j] * 6, [None], np.zeros(6, "i1,f8"))
VALUES = (None, True, -1, 10**400, 0.5, "text", "nan", [], [[]], {}, {"key": 1})


def pick(rng, options):
    return options[rng.integers(len(options))]


def damaged_bytes(rng, content):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        end = start + pick(rng, [0, 1, 1, 4, len(content)])
        content = (
            content[:start] + pick(rng, [b"", rng.bytes(1), pick(rng, FRAGMENTS)]) + content[end:]
        )
    return content


def damaged_archive(rng, content):
    """Damage inside a member gets past the archive's checksums."""
    if rng.random() < 0.3:
        return damaged_bytes(rng, content)
    result, other = io.BytesIO(), io.BytesIO()
    np.save(other, pick(rng, ARRAYS))
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        victim = pick(rng, list(members))
        members[victim] = pick(rng, [other.getvalue(), damaged_bytes(rng, members[victim])])
        for name, member in members.items():
            target.writestr(name, member)
    return result.getvalue()


def damaged_json(rng, content):
    if rng.random() < 0.3:
        return damaged_bytes(rng, content)

    def damaged(node):
        if not (isinstance(node, dict | list) and node and rng.random() < 0.85):
            return pick(rng, VALUES)
        key = pick(rng, list(node) if isinstance(node, dict) else range(len(node)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = damaged(node[key])
        return node

    return json.dumps(damaged(json.loads(content))).encode()


def written(file, content):
    file.write_bytes(content)
    return file


def delimited(rng, folder):
    read_table(written(folder / "t.csv", damaged_bytes(rng, CSV)), "label")


def compressed(rng, folder):
    read_table(
        written(folder / "t.csv.gz", damaged_bytes(rng, gzip.compress(CSV, mtime=0))), "label"
    )


def parquet(rng, folder):
    file = folder / "t.parquet"
    duckdb.sql("SELECT range / 3 AS a, range % 2 AS label FROM range(8)").to_parquet(str(file))
    read_table(written(file, damaged_bytes(rng, file.read_bytes())), "label")


def archive(rng, folder):
    file = folder / "t.npz"
    np.savez(file, X=np.eye(6, 2), label=np.arange(6) % 2)
    content = damaged_archive(rng, file.read_bytes())
    read_table(written(file, content), "label", stream=pick(rng, [False, True]))


def weight_path(rng, folder):
    content = damaged_archive(rng, (FORMATS / "weight-path-1.npz").read_bytes())
    WeightPath.load(written(folder / "path.npz", content)).thin()


def study(rng, folder):
    root = shutil.copytree(FORMATS / "study-1", folder / "study", dirs_exist_ok=True)
    (cell,) = root.glob("cells/*")
    file, damaged = pick(rng, [(root / "settings.json", damaged_json), (cell, damaged_archive)])
    written(file, damaged(rng, file.read_bytes()))
    _results(Folder(root, STUDY_GRID))


def report(rng, folder):
    kind = pick(rng, [Report, Comparison])
    name = f"{kind.__name__.lower()}-{pick(rng, [1, 2])}.json"
    str(kind.load(written(folder / name, damaged_json(rng, (FORMATS / name).read_bytes()))))


TARGETS = [delimited, compressed, parquet, archive, weight_path, study, report]


def attempt(target, seed, folder):
    """Whether the file was read."""
    try:
        target(np.random.default_rng(seed), folder)
    except ValueError as error:
        if str(folder) not in str(error):
            raise
        return False
    return True
