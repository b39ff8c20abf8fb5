"""Text tables, as programs save them and as people type them."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from phaseless import InputError, load
from phaseless.io.entry import Unreadable
from phaseless.io.formats.table import parse

TABLE = [[1.5, -2, 300], [4, 0.25, 6]]
nan = np.nan


@pytest.fixture
def read(tmp_path):
    def read(text, name="", encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return load(f"{tmp_path / 't.csv'}{name}")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,300\n4,0.25,6",
        "1.5, -2, 3e2\r\n4, .25, +6.\r\n",
        "1.5,-2,300\r4,0.25,6\r",
        "1,5;-2;300\n4;0,25;6\n",
        "1.5;-2;300;\n4;0.25;6\n",
        "1,5\t-2\t300\n4\t0,25\t6\n",
        "1.5\t\t-2\t300\n4\t0.25\t6\n",
        "  1,5   -2  300\n  4   0,25    6\n",
        '"1,5","-2","300"\n"4","0,25","6"\n',
        "1.5 | −2 | 3.0D+02\n4 | 0.25 | 6\n",
        "[1.5, -2, 300;\n 4, 0.25, 6]\n",
        "[[1.5 -2 300]\n [4 0.25 6]]\n",
        "sep=;\na;b;c\n1,5;-2;300\n4;0,25;6\n",
        "Run 3; 532 nm, 20 °C\n\nI [W],x 2,x3\n\n1.5,-2,300\n,,\n4,0.25,6\n\n\n",
        "2027-01-01\n532 nm\na b c\nmW mW mW\n1.5 -2 300\n4 0.25 6\n",
        "Exposure,10,\nGain,2,\n01.02.2027,,\n2027,,\na,b,c\n1.5,-2,300\n4,0.25,6\nEnd of data\n",
        "# a b c\n1.5 -2 300  # first\n% note\n4 0.25 6\n",
        ",a,b,c\n0,1.5,-2,300\n1,4,0.25,6\n",
        ",0,1,2\n0,1.5,-2,300\n1,4,0.25,6\n",
        "0,1,2\n1.5,-2,300\n4,0.25,6\n",
        '"","a","b","c"\n"1",1.5,-2,300\n"2",4,0.25,6\n',
        "name,a,b,c\nfirst,1.5,-2,300\nsecond,4,0.25,6\n",
        "time;a;b;c\n12:00:01;1,5;-2;300\n12:00:02;4;0,25;6\n",
        ",,,\n,a,b,c\n,1.5,-2,300\n,4,0.25,6\n",
        "a,b,c,note\n-,-,-,\n１．５,-2,300,checked\n4,0.25,6,\n",
        '"a" "b" "c"\n"1" 1.5 -2 300\n"2" 4 0.25 6\n',
        " 0 1 2\n0 1.5 -2 300\n1 4 0.25 6\n",
        "2027-01-01\nname;a;b;c\nfirst;1,5;-2;300\nsecond;4;0,25;6\n",
        "z,0,1\n1.5,-2,300\n4,0.25,6\n",
        "a,b,c\n1.5,-2,300\na,b,c\n4,0.25,6\n",
    ],
)
def test_ways_to_write_one_table(read, text):
    assert_array_equal(read(text), TABLE, strict=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert_array_equal(read("a (µW)\tb\tc\n1.5\t-2\t300\n4\t0.25\t6", encoding=encoding), TABLE)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("12\n345\n6789\n", [12, 345, 6789]),
        ("0\n0.5\n1\n", [0, 0.5, 1]),
        ("1.234\n5.678\n", [1.234, 5.678]),
        ("1.5,2.5,3", [1.5, 2.5, 3]),
        ("1,5\n2,05\n", [1.5, 2.05]),
        ("1,5\n2\n", [1.5, 2]),
        ("x,y\n1,5\n4,25\n", [[1, 5], [4, 25]]),
        ("1, 5\n2, 25\n", [[1, 5], [2, 25]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("1,234;5,678\n9,012;3,456", [[1.234, 5.678], [9.012, 3.456]]),
        ('"1,234.5",7\n8,"2,000"\n', [[1234.5, 7], [8, 2000]]),
        ("1.234,5;7\n8;2.000\n", [[1234.5, 7], [8, 2000]]),
        ("1 234,5;7\n8;2\xa0000\n", [[1234.5, 7], [8, 2000]]),
        ("1 234\n987\n12 345\n", [1234, 987, 12345]),
        ("1.5,,3\nNaN,#N/A,\n#DIV/0!,5,inf\n", [[1.5, nan, 3], [nan, nan, nan], [nan, 5, np.inf]]),
        ("NA\n2.5\n", [nan, 2.5]),
        ("TRUE\nFALSE\n", [1, 0]),
        ("1+2i,3-4j\n-1e-3i,5\n", [[1 + 2j, 3 - 4j], [-1e-3j, 5]]),
        ("1.0 + 2.5i   3.0 - 4.0i\n", [1 + 2.5j, 3 - 4j]),
        (" (1.0e+00+2.0e+00j)  (3.0e+00+-4.0e+00j)\n", [1 + 2j, 3 - 4j]),
        ("1,5+2,5i;1-i\n1+j2;1+2*I\n", [[1.5 + 2.5j, 1 - 1j], [1 + 2j, 1 + 2j]]),
        ("i,-i,1\n1,i,-1\n", [[1j, -1j, 1], [1, 1j, -1]]),
        ("i,j\n1.5,2\n3,4\n", [[1.5, 2], [3, 4]]),
        ("I\n1.5\n2\n", [1.5, 2]),
        ("index,power\n1,0.5\n2,0.7\n", [0.5, 0.7]),
    ],
)
def test_values(read, text, values):
    assert_array_equal(read(text), values)


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("1,5\n2,25\n", {"columns": [[1, 5], [2, 25]], "decimal-comma": [1.5, 2.25]}),
        ("1,234\t7\n", {"thousands": [1234, 7], "decimal-comma": [1.234, 7]}),
        ("1.234;987\n", {"decimal-point": [1.234, 987], "decimal-comma": [1234, 987]}),
        ("".join(f"{i} 0.5\n" for i in range(9)), {"without-first-column": [0.5] * 9}),
    ],
)
def test_an_ambiguous_table_asks_and_can_be_told(read, text, readings):
    with pytest.raises(InputError, match=r"line 1, .* more than one way|counts the rows") as error:
        read(text)
    for name, values in readings.items():
        assert f"t.csv:{name}" in str(error.value)
        assert_array_equal(read(text, f":{name}"), values)


LABELS = ["50% ND", "50 % ND", "<b>ref</b>", "10x", "(a)", "NA", "-", "#3", "100", "", "'=1+1"]


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("row", range(3))
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_row_is_dropped_for_its_label(read, label, row, delimiter):
    values, labels = [[1.5, 2.25], [3.5, 7.75], [5.5, 0.25]], ["ref", "dark", "sample"]
    labels[row] = label
    rows = [
        ["name", "a", "b"],
        *([name, *map(str, v)] for name, v in zip(labels, values, strict=True)),
    ]
    assert_array_equal(read("\n".join(map(delimiter.join, rows))), values)


@pytest.mark.parametrize(
    "text",
    [
        "name,a,b,c\nx,1.5,-2,300\ny,4,0.25,6\nTotal,5.5,-1.75,306\n",
        "name;a;b;c\nx;1,5;-2;300\ny;4;0,25;6\nSumme:;5,5;-1,75;306\nMittelwert;2,75;-0,875;153\n",
        "name,a,b,c\nTOTAL,5.5,-1.75,306\nx,1.5,-2,300\ny,4,0.25,6\n",
        "name,a,b,c,Sum\nx,1.5,-2,300,299.5\ny,4,0.25,6,10.25\nSum,5.5,-1.75,306,309.75\n",
        "index,a,b,c,Total\n1,1.5,-2,300,299.5\n2,4,0.25,6,10.25\n",
        "a,b,c\n1.5,-2,300\n4,0.25,6\nTotal,-1.75,306\n",
    ],
)
def test_totals_are_no_data(read, text):
    assert_array_equal(read(text), TABLE)


@pytest.mark.parametrize("last", ["total,9,9", "all,10.5,10.25"])
def test_a_row_that_may_be_a_total_is_asked_about(read, last):
    text = f"name,a,b\nx,1.5,2.25\ny,3.5,7.75\nz,5.5,0.25\n{last}\n"
    with pytest.raises(InputError, match="line 5 may sum up"):
        read(text)
    assert (len(read(text, ":without-totals")), len(read(text, ":with-totals"))) == (3, 4)


def test_a_column_that_is_only_named_like_a_total_is_data(read):
    assert_array_equal(read("z,mean,std\n1.5,-2,300\n4,0.25,6\n"), TABLE)


def test_a_column_by_its_name(read):
    assert_array_equal(read("z (mm),power\n5,0.5\n7,0.75\n", ":power"), [0.5, 0.75])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5,2,3\n4,5\n", "line 2 has 2 values, but line 1 has 3"),
        ("1.5,2\n4,5,6\n7,8,9\n", "line 1 has 2 values"),
        ("1.5,2,3\n4,5,6\n7,8e", "line 3 has '8e'"),
        ("1.5\n2\nerror\n4\n", "line 3 has 'error'"),
        ("1.5,2..1,3\n4,5,6\n7,8,9\n", "line 1 has '2..1'"),
        ("O.5,2,3\n4,5,6\n7,8,9\n", "line 1 has 'O.5'"),
        ("1.5,x\n4.5,5\n7,8\n", "line 1 has 'x'"),
        ("a,b,c\nabout 1.5,2,7\n4,5,6\n7,8,9\n", "line 2 has 'about 1.5'"),
        ("power\nabout 1.5\n2.5\n", "line 2 has 'about'"),
        ("power,unit\n1.5,mW\n300,uW\n", "line 2 has 'mW'"),
        ("1.5,2,3\n4,5,6\nref,8,9\n", "line 3 may be a note"),
        ("name a b\nx 1.5 2\ny 3.5 4\ndark frame 5.5 6\n", "line 4 has 'frame'"),
        ("name,a\nref,1.5\n100,2.5\n200,3.5\n", "line 2 may be a note"),
        ("name,a,b\nx,1.5,2\n%ND,3.5,4\ny,5.5,6\n", "line 3 may be a comment"),
        ("a,b\n", "no row of numbers"),
        ("\n\n", "no row of numbers"),
        ("a\0b\0\0\0\0c1", "not text|no row"),
    ],
)
def test_a_spoilt_table_is_refused_by_line(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@settings(max_examples=300)
@given(
    values=arrays(
        st.sampled_from([float, complex]),
        array_shapes(min_dims=2, max_dims=2, max_side=5),
        elements=st.floats(2, 1e7) | st.floats(-1e7, -1e-9),
    ),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    form=st.sampled_from(["", ".17e"]),
    unit=st.sampled_from("ij"),
    title=st.sampled_from(["", "Run 12, 532 nm\n", "# made 2027-01-01\n\n"]),
    header=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_what_is_written_is_read_back_or_asked_about(values, marks, form, unit, title, header, end):
    delimiter, decimal = marks
    values = values * (1 + 0.5j) if values.dtype == complex else values
    rows = [[format(value, form).replace("j", unit) for value in row] for row in values.tolist()]
    rows = [[f"c{i}" for i in range(values.shape[1])]] * header + rows
    text = end.join(delimiter.join(cell.replace(".", decimal) for cell in row) for row in rows)
    entries = parse(title + text)
    assert "" in entries or (decimal == "," and entries["decimal-comma"].doubt)
    found = entries.get("") or entries["decimal-comma"]
    assert_array_equal(found.read(), values.ravel() if 1 in values.shape else values)


@settings(max_examples=500)
@given(st.text('0123.,;\t \n\n-+eij"[]#ab:(', max_size=30))
def test_any_text_is_read_or_refused(text):
    with suppress(Unreadable):
        assert all(entry.read().dtype.kind in "fc" for entry in parse(text).values())
