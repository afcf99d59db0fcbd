import pytest

from trtmatrix.errors import InputError
from trtmatrix.workflows.output_paths import check_reports


@pytest.mark.parametrize(
    ("reports", "words"),
    [
        (["weights"], "is an input"),
        (["link.md"], "is an input"),
        (["other.onnx"], "looks like a model"),
        (["."], "is a folder"),
        (["a.md", "./a.md"], "two outputs"),
    ],
)
def test_a_report_replaces_no_input_and_no_other_report(tmp_path, reports, words):
    for name in ("weights", "other.onnx", "old.md"):
        (tmp_path / name).touch()
    (tmp_path / "link.md").symlink_to("weights")
    check_reports([tmp_path / "old.md", None, tmp_path / "new/a.md"], [tmp_path / "weights"])
    with pytest.raises(InputError, match=words):
        check_reports([tmp_path / name for name in reports], [tmp_path / "weights"])
