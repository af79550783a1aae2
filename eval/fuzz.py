"""Fuzz our own parsers with atheris: any bytes must give a value or an `InputError`.

python eval/fuzz.py -max_total_time=60
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["crispflow"]):
    import crispflow as cf

    READERS = [
        (".flo", cf.read_flow),
        (".pfm", cf.read_flow),
        (".txt", cf.read_matches),
        (".bin", partial(cf.read_edge_labels, shape=(2, 3), count=4)),
        (".npz", cf.read_proposals),
        (".json", cf.read_proposals),
        (".npz", cf.read_hierarchy),
    ]

FLOW, MASKS = np.ones((2, 3, 2)), cf.Proposals.from_masks([np.eye(3), np.tri(3)])
WRITERS = [
    *[lambda path: cf.write_flow(path, FLOW)] * 2,
    lambda path: path.write_text("x1,y1,x2,y2\n1,2,3.5,4\n"),
    lambda path: cf.write_edge_labels(path, np.ones((4, 2, 3))),
    *[lambda path: cf.write_proposals(path, MASKS)] * 2,
    lambda path: cf.write_hierarchy(path, cf.Hierarchy([[0, 1]], [[0, 1]], [0.5])),
]


def read_any(folder, content):
    """The first byte chooses the parser."""
    suffix, read = READERS[content[0] % len(READERS) if content else 0]
    (folder / f"case{suffix}").write_bytes(content[1:])
    with suppress(cf.InputError):
        read(folder / f"case{suffix}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        (seeds := Path(name) / "seeds").mkdir()
        for number, ((suffix, _), write) in enumerate(zip(READERS, WRITERS, strict=True)):
            write(path := seeds / f"{number}{suffix}")
            path.write_bytes(bytes([number]) + path.read_bytes())
        atheris.Setup([*sys.argv, "-timeout=5", str(seeds)], partial(read_any, Path(name)))
        atheris.Fuzz()
