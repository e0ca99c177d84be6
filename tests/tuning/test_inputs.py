"""How files become inputs, and which of them calibration sees."""

import pytest
from hypothesis import strategies as st

from inference.codecs.exchange import Target
from inference.errors import BadRequest, TooLarge
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from inference.tuning import inputs
from inference.tuning.inputs import Input, check_inputs, read_file, split_inputs
from ortsite.commands import tune
from tests.support.images import RED
from tests.support.properties import for_all

TARGET = Target("m", "1", Signature({"x": Port("x", BY_NAME["float32"], (None,))}, {}))


def test_a_file_is_a_photo_or_lines_or_one_body():
    assert list(read_file("a.json", RED)) == [Input("'a.json'", "image", RED)]
    assert list(read_file("body", b"{\n}")) == [Input("'body'", "tensors", b"{\n}")]
    assert list(read_file("b.TXT", "\ufeffone\r\n\n two\u2028too".encode())) == [
        Input("'b.TXT', line 1", "text", b"one"),
        Input("'b.TXT', line 3", "text", "two\u2028too".encode()),
    ]
    assert [each.kind for each in read_file("c.jsonl", b"{}\n{}\n")] == ["tensors"] * 2


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_any_line_end_parts_the_texts(end):
    assert [each.body for each in read_file("a.txt", end.join([b"a", b"b"]))] == [b"a", b"b"]


def test_hidden_folders_hold_no_inputs(tmp_path):
    folder = tmp_path / ".cache" / "inputs"
    for name in ("a.json", "more/b.json", ".DS_Store", ".git/HEAD", "more/.old/b.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    assert [each.body for each in tune._read(folder)] == [b"a.json", b"more/b.json"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"\xff", "'a.txt' is not UTF-8"),
        ("a.txt", "hello".encode("utf-16-le"), "'a.txt' has NUL characters"),
        ("a.zip", b"PK", "'a.zip' is an archive"),
        ("a.txt", b"\n \n", "there are no inputs"),
        ("a.txt", b"hello", "'a.txt', line 1: m/1 does not take text"),
        ("a.jpg", RED, "'a.jpg': m/1 does not take images"),
        ("a.jsonl", b'{"x": [1]}\n{"x": [[1]]}', "'a.jsonl', line 2: input 'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file(name, content, words):
    with pytest.raises(BadRequest, match=words):
        check_inputs(read_file(name, content), TARGET)


def test_the_inputs_are_limited_in_number_and_size(monkeypatch):
    line = b'{"x": [1]}\n'
    assert check_inputs(read_file("a.jsonl", line * 1000), TARGET)
    with pytest.raises(TooLarge, match="at most 1000 inputs"):
        check_inputs(read_file("a.jsonl", line * 1001), TARGET)
    monkeypatch.setattr(inputs, "MOST_BYTES", 100)
    with pytest.raises(TooLarge, match="100 bytes in all"):
        check_inputs(read_file("a.jsonl", line * 20), TARGET)


@for_all(st.lists(st.tuples(st.integers(0, 200), st.booleans()), min_size=1, max_size=300))
def test_calibration_sees_nothing_that_is_measured_however_it_is_written(given):
    bodies = (f'{{"x": [{value}{".0 " * is_float}]}}'.encode() for value, is_float in given)
    checked = check_inputs((Input("", "tensors", body) for body in bodies), TARGET)
    calibration, measured = (
        [each.decode(TARGET).tensors["x"][0] for each in part]
        for part in split_inputs(checked, calibrates=True)
    )
    assert sorted(calibration + measured) == sorted({value for value, _ in given})
    assert len(calibration) == min(len(checked) // 2, 64)
    assert split_inputs(checked[::-1], True) == split_inputs(checked, True)
    assert not split_inputs(checked, calibrates=False).calibration
