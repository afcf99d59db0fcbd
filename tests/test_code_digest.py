import pytest

from trtmatrix.files import PACKAGE, code_digest
from trtmatrix.runner.column import VERDICT_CODE


def test_a_pattern_that_matches_no_file_is_an_error():
    with pytest.raises(LookupError, match="renamed"):
        code_digest("runner/*.py", "runner/renamed.py")


@pytest.mark.parametrize("module", ["environments/host_errors.py", "runner/retry.py", "runner/local_executor.py"])
def test_the_reuse_key_covers_the_code_that_decides_verdicts(module):
    assert PACKAGE / module in {path for pattern in VERDICT_CODE for path in PACKAGE.glob(pattern)}
