import pytest
import simple_icd_10_cm

from nclib import icd
from nclib.errors import UserError
from nclib.intake import gem


def test_every_row_of_a_mapping_counts():
    assert gem.targets("799.9") == [("R69",), ("R99",)]
    assert gem.targets("25013") == [("E10.10", "E10.65")]
    assert gem.targets("4019") == [("I10",)]


def test_a_code_without_a_mapping_has_no_targets():
    assert gem.targets("E870.8") == []  # the table says NoDx
    assert gem.targets("585") == []  # retired before the table was made


def test_a_cms_file_replaces_the_table_and_scenarios_multiply_out(tmp_path):
    rows = ["0010  A000    10111", "0010  B010    10112", "0010  B020    10112", "0010  C000    10121"]
    rows += ["0010  D000    10122", "", "0010  R69     10000", "0011  NoDx    11000"]
    path = tmp_path / "I9gem.txt"
    path.write_text("\r\n".join(rows), encoding="utf-8-sig")
    expected = [("A00.0", "B01.0"), ("A00.0", "B02.0"), ("C00.0", "D00.0"), ("R69",)]
    assert gem.targets("001.0", path, keeps_retired=True) == expected
    assert gem.targets("001.1", path) == gem.targets("401.9", path) == []


def test_a_later_code_is_a_target_only_where_no_old_one_is_left(tmp_path):
    rows = ["4019 I10 10000", "4019 I169 10000", "2720 E7800 10000", "2720 E7801 10000"]
    (tmp_path / "gem.txt").write_text("\n".join(rows))
    assert gem.targets("401.9", str(tmp_path / "gem.txt")) == [("I10",)]
    assert gem.targets("272.0", tmp_path / "gem.txt", keeps_retired=True) == [("E78.00",), ("E78.01",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A000    0010  00000\n", "row 1: 'A000' is not an ICD-9"),  # the file for the other direction
        ("0010  A000    00000\n0011  A001\n", "row 2: expected"),
        ("", "holds no mappings"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, content, message):
    (tmp_path / "gem.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        gem.targets("001.0", tmp_path / "gem.txt")


def test_every_target_is_one_of_todays_codes_unless_retired_ones_are_kept():
    assert gem.targets("272.0") == [("E78.00",)]
    assert gem.targets("272.0", keeps_retired=True) == [("E78.0",)]
    targets = {target for code in icd.titles("icd9cm") for each in gem.targets(code) for target in each}
    listed = set(filter(simple_icd_10_cm.is_valid_item, targets))
    assert all(map(simple_icd_10_cm.is_leaf, listed))
    assert {code[:5] for code in targets - listed} == {
        "Z22.5"
    }  # carriers of hepatitis, of whom no code is left
