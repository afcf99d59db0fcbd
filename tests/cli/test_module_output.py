from rich.console import Console

from support.fake_store import attempt, result
from trtmatrix.cli.module_output import print_results

INPUTS = "Inputs: x float32[2,8]. Outputs: y."


def test_the_grid_has_the_opset_of_the_file_and_each_failure_is_explained_once():
    good, refused = attempt("pass", "verify", notes=(INPUTS,)), attempt("fail", "parse", "No Gelu here")
    no_export = attempt("fail", "export", "aten::triu needs 14", notes=("Raised at net.py:3",))
    results = []
    for target, verdict in (("rtx-1.4", refused), ("rtx-1.7", attempt("built"))):
        results += [
            result("net:make", target, verdict, exporter="torch-2.14-dynamo", export=good, facts={"opset": 18}),
            result("net:make", target, exporter="torch-2.14", export=no_export),
            result("net:make", target, verdict, exporter="torch-2.14", opset=20, export=good, facts={"opset": 20}),
        ]
    console = Console(record=True, width=200)
    print_results(console, results)
    lines = [" ".join(line.split()) for line in console.export_text().splitlines()]
    assert [line for line in lines if line.startswith("torch")] == [
        "torch 2.14.0 torchscript 13 fail at export fail at export",
        "torch 2.14.0 torchscript 20 fail at parse built",
        "torch 2.14.0 dynamo 18 (asked for 13) fail at parse built",
        "torch 2.14.0 torchscript at opset 13",
        "torch 2.14.0 torchscript at opset 20, torch 2.14.0 dynamo at opset 18 (asked for 13)",
    ]
    text = "\n".join(lines)
    assert [text.count(each) for each in (INPUTS, "No Gelu here", "aten::triu", "net.py:3")] == [1, 1, 1, 1]
