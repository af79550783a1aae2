"""Which lines of a table are rows, and what their numbers mean."""

import csv
import io

import numpy as np
import pytest

import crispflow as cf
from crispflow.io.boxes import load_boxes
from crispflow.io.tables import load_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["marker #1", "#2", "%3", "eye; left", "a,b", "a|b", "left\tear", 'the "nose"', "two\nlines", "NA", "7"]
NAMES += ["鼻\N{FULLWIDTH COMMA}1"]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


def points(path):
    return load_table(path, ["x y"]).coordinates(["x y"])[0].tolist()


def saved(rng, rows):
    """Rows of a name, x and y as some spreadsheet saves them."""
    separator, text = rng.choice([",", ";", "\t"]), io.StringIO()
    mark, order = "." if separator == "," else rng.choice([".", ","]), rng.permutation(3)
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=separator, quoting=int(quoting), lineterminator=ending)
    writer.writerows([["Clip 3: x and y"], ["Exported", "2024"], []][: rng.integers(4)])
    for name, *numbers in [["Name", "X (px)", "y"], *rows]:
        cells = [name, *(str(number).replace(".", mark) for number in numbers)]
        writer.writerows([[cells[column] for column in order], ["", "", ""]][: rng.integers(1, 3)])
    return rng.choice(["", "\ufeff"]) + text.getvalue()


@pytest.mark.parametrize("seed", range(4))
def test_however_a_table_is_saved_each_row_is_read_or_refused(file, seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        expected = rng.uniform(-50, 4000, (rng.integers(1, 6), 2)).round(rng.integers(3)).tolist()
        rows = [[rng.choice(NAMES), *point] for point in expected]
        assert points(file(saved(rng, rows))) == expected
        spoiled = rows[rng.integers(len(rows))]
        for column in [[1], [2], [1, 2]][rng.integers(3)]:
            spoiled[column] = rng.choice(["NA", "#N/A", "#WERT!", "-", "?", "12px", "(4)"])
        with pytest.raises(cf.InputError, match=r"line \d+"):
            points(file(saved(rng, rows)))


@pytest.mark.parametrize(
    "text",
    [
        "#1,10.5,200\n#2,30,40\n",
        "name x y\n#1 10.5 200\n# 3 4\n# a remark\n#2 30 40 # the last, of 2\n",
        "x,y\n#1,2\n10.5,200 # nose, left\n% remark\nx,y\n30,40\n",
        "# x,y\n10.5 200\n30 40\n",
        "y x\n# x y in pixels\n200 10.5\n40 30\n",
        "10,5 200,0\n30,0 40,0\n",
        "10.5, 200\n30,40\n",
        "left eye 10.5 200\nnose 30 40\n",
        "[\n [10.5, 200],\n [30, 40]\n]\n",
        "| x | y |\n|---|---|\n| 10.5 | 200 |\n| 30 | 40 |\n",
        "sep=;\nx;y\n(px);(px)\n10,5;200\n30;40\n",
        "      x    y\n0  10.5  200\n1  30.0   40\n",
    ],
)
def test_spellings_give_the_same_points(file, text):
    assert points(file(text)) == [[10.5, 200], [30, 40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\nNA,NA\n1,2\n", "line 2"),
        ("NA,NA\n1,2\n3,4\n", "line 1"),
        ("Clip\n1,2\n", "line 1.*# before a title"),
        ("1,2\nx,y\n3,4\n", "line 1 is a row"),
        ("x,y\n1,2\n3;4\n5,6\n", "line 3"),
        ("x,y\n1,5,2,5\n", "line 2 has 4 fields"),
        ("id x y z\n1 2 3 4\n2 3 4\n", "line 3 has 3 fields"),
        ('x,y,name\n1,2,"a\n3,4,b\n', "line 2 opens a quote"),
        ("1\t2\t0.5\n3\t\t0.5\n", "line 2"),
        ("y,across\n1,2\n", "names the columns x y"),
        ("time,a,b\n9,1,2\n", "names the columns x y"),
    ],
)
def test_a_doubtful_row_is_refused(file, text, message):
    with pytest.raises(cf.InputError, match=message):
        points(file(text))


@pytest.mark.parametrize(
    "text", ["1.200,30", "1.200 30", "1.234\t30", "1.234;30", '"1,234",30', "1,234 30", "1.200;1.500"]
)
def test_a_number_with_two_readings_is_refused(file, text):
    with pytest.raises(cf.InputError, match="may be a fraction or 12"):
        points(file(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.200;30,5", [1200, 30.5]),
        ("1.200;30.5", [1.2, 30.5]),
        ('"1,200",30.5', [1200, 30.5]),
        ("1 200;30", [1200, 30]),
        ("1.200,3.000", [1.2, 3]),
        ("1.200\t30.500", [1.2, 30.5]),
        ("12.125 30", [12.125, 30]),
    ],
)
def test_the_other_numbers_show_the_decimal_mark(file, text, expected):
    assert points(file(text)) == [expected]


@pytest.mark.parametrize("names", ["x0,y0,x1,y1", "x1,y1,x2,y2"])
def test_boxes_are_ranked_by_score_and_equal_ones_keep_their_order(file, names):
    rows = "".join(f"{x},0,9,9,{score},{x}\n" for x, score in enumerate([0.2, 0.9, 0.2, 0.5]))
    assert load_boxes(file(f"{names},score,confidence\n{rows}"))[:, 0].tolist() == [1, 3, 0, 2]
    with pytest.raises(cf.InputError, match="line 2: the score is NaN"):
        load_boxes(file(f"{names},score\n0,0,9,9,nan\n"))
