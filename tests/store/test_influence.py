import base64
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats

from recbench.store.influence import packed, unpacked
from recbench.store.record_lines import as_lines, of_lines
from recbench.store.run_folder import RunFolder

FORMAT_2 = Path(__file__).parents[1] / "runs/format-2/safer-demo"


@given(arrays(np.float32, 255, elements=floats(-1e6, 1e6, width=32)))
def test_each_group_keeps_12_bits_and_a_zero_stays_zero(influence):
    found = unpacked(text := packed(influence))
    assert np.abs(found - influence).max() <= float(np.abs(influence).max()) / 4080
    assert not found[influence == 0].any() and len(text) < 525


def test_nearly_equal_systems_keep_their_paired_error():
    first, gap = np.random.default_rng(0).normal(size=(2, 255)) * [[1], [0.01]]
    found = unpacked(packed(first + gap)) - unpacked(packed(first))
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(gap), rel=0.01)


def test_format_2_is_read_as_this_release_would_have_stored_it():
    lines = (FORMAT_2 / "records.jsonl").read_text().splitlines()
    old = [measure[6] for line in lines for measure in json.loads(line)["measures"]]
    expected = [text and packed(np.frombuffer(base64.b64decode(text), "<f4")) for text in old]
    folder = RunFolder(FORMAT_2)
    for records in (folder.read().records, folder.results().values()):
        assert [m.group_influence for r in records for m in r.measures] == expected
    assert 0 < len("".join(expected)) < 0.4 * len("".join(old))


def test_a_repeated_influence_is_written_once_and_is_never_guessed():
    first = RunFolder(FORMAT_2).read().records[0]
    records = [first, first.model_copy(update={"seed": 1})]
    lines = as_lines(records).encode().splitlines()
    assert len(lines[1]) < len(lines[0]) / 2
    assert list(of_lines(lines)) == records
    with pytest.raises(ValueError, match="no earlier line"):
        list(of_lines(lines[1:]))
    assert not list(of_lines(lines[1:], skip_damaged=True))
