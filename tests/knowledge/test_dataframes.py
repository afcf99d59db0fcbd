from dataclasses import fields

import pandas as pd

from support.fake_store import attempt, result, suite_result, timed, wrong
from trtmatrix.knowledge.dataframes import operator_support_frame, results_frame
from trtmatrix.knowledge.expectations import Status
from trtmatrix.knowledge.table import CellRow, cell_row


def test_the_results_frame_has_the_same_types_with_and_without_rows():
    results = [result("a", "trt-8.6.0", timed(1.5)), result("b", "trt-8.6.0", wrong(), exporter=None, opset=None)]
    frame = results_frame(cell_row(each, Status.EXPECTED) for each in results)
    assert list(frame.columns) == [field.name for field in fields(CellRow)]
    assert (frame.latency_ms[0], frame.silent.tolist(), str(frame.opset.dtype)) == (1.5, [False, True], "Int64")
    assert frame.exporter[1] is pd.NA
    assert str(frame.date.dt.tz) == "UTC"
    assert results_frame([]).dtypes.drop("date").equals(frame.dtypes.drop("date"))


def test_the_support_frame_counts_the_newest_conclusive_result_of_each_test():
    frame = operator_support_frame(
        [
            suite_result("test_a", "Foo", "trt-8.6.0", wrong()),
            suite_result("test_a", "Foo", "trt-8.6.0", attempt()),
            suite_result("test_a", "Foo", "trt-8.6.0", attempt("error")),
            suite_result("test_b", "Foo", "trt-8.6.0", attempt("fail", "parse", "No importer")),
            suite_result("test_a", "Foo", "rtx-1.7", attempt("built")),
        ]
    )
    columns = ["operator", "column", "product", "level", "tests", "tests_pass", "tests_rejected", "tests_untested"]
    assert frame[columns].to_numpy().tolist() == [
        ["Foo", "trt-8.6.0", "tensorrt", "partial", 2, 1, 1, 0],
        ["Foo", "rtx-1.7", "tensorrt-rtx", "unchecked", 2, 0, 0, 1],
    ]
    assert frame.version[0] == "8.6.0"
    assert operator_support_frame([]).dtypes.equals(frame.dtypes)
