import csv
import io
import math
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.codecs.table_files import csv_reader
from inference.codecs.table_files.batches import join
from inference.codecs.table_files.csv_reader import CsvReader
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest, TooLarge

COLUMNS = {"age": "float64", "plan": "string", "calls": "int64"}
CLEAN = 'id,age,plan,calls\n007,23.5,"a, b",3\n008,61,žluť,0\n'
ROWS = {"age": [23.5, 61], "plan": ["a, b", "žluť"], "calls": [3, 0]}


def read(text, columns=COLUMNS, block=2**20, **wanted):
    content = text.encode() if isinstance(text, str) else text
    with mock.patch.object(csv_reader, "BLOCK", block), mock.patch.object(csv_reader, "HEAD", 99):
        batch = join(list(CsvReader(io.BytesIO(content), Wanted(columns, **wanted))))
    return {name: each.tolist() for name, each in batch.columns.items()} | batch.kept.to_pydict()


def refusal(*arguments, **more):
    with pytest.raises((BadRequest, TooLarge)) as raised:
        read(*arguments, **more)
    return str(raised.value)


def numbers(*cells, delimiter=";", element="float64", **more):
    text = f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}0\n' for cell in cells)
    return read(text, {"x": element}, **more)["x"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("id,age,plan", "ID,Age,PLAN"),
        "Customers; by age, in May\n\n# of 2\n" + CLEAN,
        "sep=;\nid;age;plan;calls\n007;23,5;a, b;3\n008;61;žluť;0\n",
        "calls\tplan\tage\tid\n3.0\ta, b\t2.35E+01\t007\n0.0\tžluť\t61\t008\n",
        "id|age|plan|calls\n007|+23.5|a, b|3\n008| 61 |žluť|0\n",
        'id,age,plan,calls\n007,"23,5","a, b",3\n008,61,žluť,0\n',
        'id; age; plan; calls\n007; 23.5; "a, b"; 3\n008; 61; žluť; 0\n',
        ',id,age,plan,calls\n0,007,23.5,"a, b",3\n1,008,61,žluť,0\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_rows(text):
    assert read(text, keep=["id"]) == ROWS | {"id": ["007", "008"]}


def test_an_encoding_is_stated_and_never_guessed():
    content = CLEAN.encode("cp1250")
    assert "row 1 (line 3), column 'plan': the file is not UTF-8" in refusal(content)
    assert read(content, encoding="windows-1250") == ROWS
    assert "no known encoding" in refusal(content, encoding="punycode")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the file is empty"),
        ("23.5,a,3\n", "missing columns: 'age', 'plan', 'calls'. Its header has '23.5'"),
        ("agee,plan,calls\n", "missing column: 'age' (the file has 'agee')"),
        ("age,plan,calls,age\n", "the column 'age' more than once"),
        ("Age,plan,calls,AGE\n", "more than once: 'Age', 'AGE'"),
        (CLEAN + "009,23,5,a,3\n", "row 2 (line 4): expected 4 cells as in the header, got 5. A c"),
        ("age,calls,plan,\n23,5,3,a\n", "row 0 (line 2): expected 3 cells as in the header, got 4"),
        (CLEAN + "Total\n", "row 2 (line 4): expected 4 cells as in the header, got 1"),
        (
            CLEAN + '\n9,1,"two\nlines",1\n  \n9,x,a,1\n',
            "row 3 (line 8), column 'age': expected a",
        ),
        (CLEAN + "9,1,a,\n", "column 'calls': expected an integer from"),
        (CLEAN + "9,1,a,0x10\n", "got '0x10'"),
        (CLEAN + "9,1,a,1.5\n", "got '1.5'"),
        (CLEAN + "9,1e999,a,1\n", "a number that float64 can hold"),
        (CLEAN + "9,12%,a,1\n", "got '12%'"),
        ('age,calls,plan\n1,1,"open\n2,2,b\n', "line 2 has a quote that is never closed"),
        ('age,calls,plan\n1,1,"open\n2,2,said "so"\n', "line 2 has a quote"),
        (b"PK\x03\x04\x14\0", "is a workbook"),
        (CLEAN.encode("utf-16-le"), "or is UTF-16"),
    ],
)
def test_a_fault_is_named(text, words):
    assert words in refusal(text)


@pytest.mark.parametrize(
    ("cells", "more", "values"),
    [
        (["1,5", "1,234"], {}, [1.5, 1.234]),
        (["0,125", "-2,5e1"], {"delimiter": ","}, [0.125, -25]),
        (["1.234,5", "1.234", "1 234"], {}, [1234.5, 1234, 1234]),
        (["1,234.5", "1,234"], {"delimiter": ","}, [1234.5, 1234]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["1.234"], {"delimiter": ","}, [1.234]),
        (["1.234", "0.5"], {}, [1.234, 0.5]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["\u22123", "True", "-inf"], {}, [-3, 1, -math.inf]),
        (["2,0", "1e3", str(2**63 - 1)], {"element": "int64"}, [2, 1000, 2**63 - 1]),
        (["TRUE", "0", "yes"], {"element": "boolean"}, [True, False, True]),
    ],
)
def test_a_number_is_read_by_what_the_file_shows(cells, more, values):
    assert numbers(*cells, **more) == values


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("element", ["float32", "int64"])
def test_a_comma_that_may_be_either_is_refused(delimiter, element):
    with pytest.raises(BadRequest, match=r"row 1 \(line 3\), column 'x'.*'1,000'.*--decimal"):
        numbers("7", "1,000", delimiter=delimiter, element=element)


def test_one_columns_mark_does_not_make_thousands_of_anothers():
    both = {"x": "float64", "y": "float64"}
    assert "--decimal" in refusal('x,y\n0.5,"1,234"\n', both)
    assert "--decimal" in refusal("x;y\n0,5;1.234\n", both)
    assert "--decimal" in refusal("x;y\n7;1.234\n", both)
    assert read('x,y\n"1,000.5","1,234"\n', both) == {"x": [1000.5], "y": [1234]}
    assert "with a decimal point, as the file's other" in refusal("x;y\n0.5;1,5\n", both)


def test_a_comma_late_in_a_file_of_points_is_refused():
    text = "x,y\n" + "1.250,0\n" * 50 + '"1,5",0\n'
    assert "row 50 (line 52)" in refusal(text, {"x": "float32"}, block=20)


def test_a_last_row_with_no_line_end_is_whole():
    assert read("x\n" + "7\n" * 60 + "111", {"x": "int8"}, block=1)["x"][-1] == 111


def test_a_blank_number_is_nan_and_a_blank_text_is_itself():
    assert all(map(math.isnan, numbers("", "NA", "#N/A", "nan", "NULL")))
    assert read("age,plan,calls\n1,NA,1\n1,,1\n1,007,1\n")["plan"] == ["NA", "", "007"]


def test_a_lone_column_needs_no_quotes_round_its_commas():
    assert read("x\n1,5\n2,25\n", {"x": "float32"}) == {"x": [1.5, 2.25]}
    texts = read("review\nGood, but late\n", {"text": "string"}, is_text=True)
    assert texts == {"text": ["Good, but late"]}


def test_the_column_of_texts_is_the_one_that_is_named_or_left():
    content, text = "id,review\n1,Good\n", {"text": "string"}
    assert "--column" in refusal(content, text, is_text=True)
    assert read(content, text, is_text=True, column="Review") == {"text": ["Good"]}
    assert read(content, text, is_text=True, keep=["id"]) == {"text": ["Good"], "id": ["1"]}


def test_a_name_that_skl2onnx_has_changed_is_found():
    assert read("Account age,b\n1,2\n", {"account_age": "int8"}) == {"account_age": [1]}


CELLS = st.text('ab ,;"\r\n\tž\ufeff', max_size=6)


@settings(max_examples=120)
@given(
    st.lists(st.tuples(CELLS, st.floats(allow_nan=False), CELLS), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["point", "comma"]),
    st.integers(1, 60),
)
def test_what_is_written_comes_back_wherever_blocks_end(rows, delimiter, quoting, decimal, block):
    file, mark = io.StringIO(), "." if decimal == "point" else ","
    written = [(first, repr(x).replace(".", mark), last) for first, x, last in rows]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("a", "x", "b"), *written])
    columns = {"a": "string", "x": "float64"}
    found = read(file.getvalue(), columns, block, keep=["b"], decimal=decimal)
    assert list(zip(found["a"], found["x"], found["b"], strict=True)) == rows


@settings(max_examples=150)
@given(st.text('1a.,;" \r\n\0', max_size=25))
def test_the_quick_reader_agrees_with_the_plain_one(text):
    def outcome():
        try:
            return repr(read("x,y\n" + text, {"x": "float64"}, keep=["y"]))
        except BadRequest as error:
            return str(error)

    quick = outcome()
    with (
        mock.patch.object(CsvReader, "_read_quickly", return_value=None),
        mock.patch.object(csv_reader.Numbers, "read_quickly", return_value=None),
    ):
        assert outcome() == quick


def test_a_point_that_is_only_presumed_does_not_make_thousands_of_a_comma():
    """This is 1.25 and 2125, or else 1250 and 2.125."""
    assert "--decimal" in refusal('x,y\n1.250,0\n"2,125",0\n', {"x": "float64"})
    assert "--decimal" in refusal("x\n1.250\n2,125\n", {"x": "float64"})
    assert numbers("1.25", "2,125", delimiter=",") == [1.25, 2125]


@pytest.mark.parametrize(
    ("name", "in_file", "fits"),
    [
        ("change %", "change $", False),
        ("age<30", "age>30", False),
        ("rh+", "rh-", False),
        ("change__", "Change %", True),
        ("Sepal.Length", "sepal length", True),
        ("change %", "CHANGE-%", True),
    ],
)
def test_a_symbol_in_a_name_stands_for_no_other(name, in_file, fits):
    arguments = f"{in_file},b\n1,2\n", {name: "int8"}
    assert read(*arguments) == {name: [1]} if fits else "missing column" in refusal(*arguments)


def test_a_cell_that_says_text_is_not_taken_for_the_header():
    text = {"columns": {"text": "string"}, "is_text": True}
    assert read("tag\na\nb\nText\nc\n", **text) == {"text": ["a", "b", "Text", "c"]}
    assert "--column" in refusal("body,kind\nHello,text\nBye,image\n", **text)
    for titled in ("Title\ntext\na\n", "Title\nMay\n\ntext\na\n", "Title\nMay\nid,text\n1,a\n"):
        assert read(titled, **text) == {"text": ["a"]}


@pytest.mark.parametrize("block", [1, 2**20])
def test_an_empty_row_moves_no_answer_that_is_known_only_by_its_place(block):
    both, rows = {"x": "float64", "y": "float64"}, "x,y\n" + "1,2\n" * 40
    assert "row 40 (line 42) has only empty" in refusal(rows + ",\n\n3,4\n", both, block)
    assert read(rows + ",\n3,4\n", both, block, keep=["y"])["y"][39:] == ["2", "4"]
    assert read(rows + "\n  \n3,4\n,\n,\n", both, block)["x"][39:] == [1, 3]
