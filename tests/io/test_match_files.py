import pytest

import crispflow as cf


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3.5 4\n5 6 7 8\n",
        "\ufeffx1,y1,x2,y2\r\n1,2,3.5,4\r\n\r\n5,6,7,8",
        "# made by a tool\n1\t2\t3.5\t4\t0.9\t0\n5\t6\t7\t8\t0.1\t1 # last\n",
        "1;2;3,5;4\n;;;\n5;6;7;8\n",
        "1,0 2,0 3,5 4,0\n5, 6, 7, 8\n",
        '"id","y1","x1","y2","x2"\n0,2,1,4,3.5\n1,6,5,8,7\n',
    ],
)
def test_spellings_give_the_same_matches(tmp_path, text):
    (tmp_path / "m.txt").write_bytes(text.encode())
    matches = cf.read_matches(tmp_path / "m.txt")
    assert (matches.source.tolist(), matches.target.tolist()) == ([[1, 2], [5, 6]], [[3.5, 4], [7, 8]])


@pytest.mark.parametrize(("text", "message"), [("", "no matches"), ("1 2 3 4\n5 6 7", "line 2"), ("1 2 nan 4", "NaN")])
def test_bad_files_name_the_cause(tmp_path, text, message):
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(cf.InputError, match=f"m.txt.*{message}"):
        cf.read_matches(tmp_path / "m.txt")


@pytest.mark.parametrize("name", ["m.txt", "m.npy"])
def test_round_trip(tmp_path, rng, name):
    matches = cf.Matches.from_rows(rng.uniform(0, 4000, (20, 4)))
    cf.write_matches(tmp_path / name, matches)
    assert (cf.read_matches(tmp_path / name).target == matches.target).all()


def test_other_tools_files(data):
    for path in (data / "reference/matches").iterdir():
        assert len(cf.read_matches(path)) == len(path.read_text().strip().splitlines())
