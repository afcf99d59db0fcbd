"""Fake results, for testing the code that analyses results. None is a measurement."""

from hypothesis import strategies as st

from trtmatrix.store.records import ExportInfo, Observed, Result, RunHeader
from trtmatrix.store.store import RunWriter, Store
from trtmatrix.verdict.attempt import Attempt, Latency

LAST_STAGE = {"pass": "compare", "built": "build", "ran": "run"}
VERDICTS = ["pass", "built", "ran", "error", "skipped", "fail parse", "fail parse other", "crash build", "fail compare"]


def attempt(words, **fields):
    """Make an attempt from words such as "pass" or "fail build no kernel"."""
    outcome, *rest = words.split(" ", 2)
    stage = rest[0] if rest else LAST_STAGE.get(outcome)
    fields.setdefault("message", rest[1] if len(rest) > 1 else "")
    return Attempt(outcome=outcome, stage=stage, date="2026-01-01T00:00:00Z", **fields)


def cell(*verdicts, export=None, absent=False, version="10.0", case="pool", target="trt", **fields):
    attempts = tuple(attempt(each) if isinstance(each, str) else each for each in verdicts)
    facts = ExportInfo(verdict=attempt(export or "pass verify"), missing_triggers=("Pool",) if absent else ())
    flaky = len({(each.outcome, each.stage) for each in attempts}) > 1
    observed = Observed(product="tensorrt", version=version)
    return Result(case=case, target=target, export=facts, attempts=attempts, flaky=flaky, observed=observed, **fields)


def timed(median, spread=0.01, samples=50, **fields):
    latency = Latency(median=median, low=median - spread / 2, high=median + spread / 2, samples=samples)
    return cell(attempt("pass", latency=latency), **fields)


def add_run(out, name, results, *, finish=True, cases=None, started=None, **header):
    """Unless `started` says otherwise, the first digit in `name` is the night."""
    started = started or f"2026-01-1{next(filter(str.isdigit, name), '0')}T00:00:00Z"
    writer = RunWriter(Store(out).folder, RunHeader(id=name, started=started, trtmatrix="0", **header))
    for case, file in (cases or {}).items():
        writer.add_case(case, file)
    for result in results:
        writer.add(result.model_copy(update={"run": name}))
    if finish:
        writer.finish()
    return writer


def any_cell(**fields):
    exports = st.sampled_from([None, None, None, "ran verify", "fail verify wrong"])
    tried = st.builds(
        lambda verdicts, export, absent: cell(*verdicts, export=export, absent=absent, **fields),
        st.lists(st.sampled_from(VERDICTS), min_size=1, max_size=2),
        exports,
        st.booleans(),
    )
    others = [cell(export="fail export no symbolic", **fields), timed(1, **fields), timed(2, **fields)]
    return tried | st.sampled_from(others)
