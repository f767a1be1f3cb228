import contextlib
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_traces import InputError
from goldspan_traces.otlp import files
from support.otlp import agent, chat, json_lines, log, records, request

ROOT = agent("Where is order 7?", "In Köln\u2028{ now.")
SPANS = (ROOT, chat(parent=ROOT))
LOG = log("gen_ai.user.message", {"content": "Hi"}, parent=ROOT)
LINES = json_lines(*SPANS, LOG)
DOCUMENTS = [json.loads(line) for line in LINES.split("\n")[:2]]
PRETTY = "".join(json.dumps(document, indent=2) + "\n" for document in DOCUMENTS)
BINARY = [request(*SPANS).SerializeToString(), request(LOG).SerializeToString()]


def framed(bodies):
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


FORMS = {
    "lines": LINES.encode(),
    "windows": b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n\r\n").encode(),
    "pretty": PRETTY.encode(),
    "array": json.dumps(DOCUMENTS, indent=1).encode(),
    "with metrics": b'{"resourceMetrics": []}\n' + LINES.encode(),
    "framed protobuf": framed(BINARY),
    "framed json": framed(json.dumps(document).encode() for document in DOCUMENTS),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "traces").write_bytes(content)
        return tmp_path / "traces"

    return save


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(saved, form, pack):
    path = saved(pack(FORMS[form]))

    assert files.is_trace_file(path)
    assert list(files.read_records(path)) == records(*SPANS, LOG)


def test_a_saved_protobuf_request_may_hold_spans_or_logs(saved):
    assert list(files.read_records(saved(BINARY[0]))) == records(*SPANS)
    assert list(files.read_records(saved(BINARY[1]))) == records(LOG)


def test_records_are_grouped_by_trace(saved):
    other = agent("Hello", trace_id="ab" * 16)
    path = saved((json_lines(SPANS[1], other) + json_lines(ROOT)).encode())
    assert [len(trace.spans) for trace in files.read_traces(path)] == [2, 1]


@pytest.mark.parametrize(
    "content", [b"", b"\n\nid,input\n", b'{"input": "what is resourceSpans?"}', b"\n \n- input: a"]
)
def test_rows_are_no_trace_file(saved, content):
    assert not files.is_trace_file(saved(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES.encode() + b'{"resourceSpans": [{"sco', r"traces:3: not valid JSON"),
        (b'{"input": "hi"}', r"traces:1: not OTLP"),
        (LINES.replace(ROOT.span_id.hex(), "zz").encode(), r"traces:1: spanId is not valid"),
        (LINES.encode("utf-16"), "traces:1: The text is not UTF-8"),
        (LINES.encode() + b'{"\xf9": 1}', "traces:3: The text is not UTF-8"),
        (b'\n{\n"resourceSpans": [\n{"a" 1}]}', "traces:4: This is not valid JSON"),
        (framed(BINARY)[:-3], "cut short"),
        (framed([b"(\xb5/\xfd...."]), "zstd"),
        (gzip.compress(LINES.encode(), mtime=0)[:-20], "traces: Compressed file ended"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_place_and_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        files.read_traces(saved(content))


@given(st.sampled_from(list(FORMS)), st.sampled_from([bytes, gzip.compress]), st.floats(0, 1))
def test_a_file_cut_anywhere_gives_only_whole_records(tmp_path_factory, form, pack, share):
    path, content, found = tmp_path_factory.getbasetemp() / "cut", pack(FORMS[form]), []
    path.write_bytes(content[: round(share * len(content))])

    with contextlib.suppress(InputError):
        found.extend(files.read_records(path))

    assert found == records(*SPANS, LOG)[: len(found)]
    assert share < 1 or len(found) == 3


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        files.read_traces(tmp_path / "none.jsonl")
