"""The cells of a case as pytest's items, and their verdicts as pytest's outcomes."""

from __future__ import annotations

import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_case, search_path
from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import HostError, InputError, suggest
from trtmatrix.formats.cells import JudgedCell, cell_name
from trtmatrix.knowledge.expectations import Status, judge
from trtmatrix.pytest_plugin.background_run import BackgroundRun, PlannedCell
from trtmatrix.pytest_plugin.hooks import UNCHECKED
from trtmatrix.sources.cases import case_sources
from trtmatrix.store.records import Result
from trtmatrix.store.store import Store
from trtmatrix.verdict.attempt import Attempt

_LOG_LINES = 40


class Project:
    """One ``cases`` folder in one pytest session. It is a plugin too, with the hooks that only such a session needs."""

    def __init__(self, config: pytest.Config, root: Path) -> None:
        """Raises InputError for a mistake in the options."""
        self._config, options = config, config.option
        own = (root.parent / "containers").resolve()
        self.catalog = load_catalog(list(dict.fromkeys([*search_path("containers"), *filter(Path.is_dir, [own])])))
        profile = self.catalog.profile(options.trtmatrix_profile)
        self.targets = self.catalog.select_targets(options.trtmatrix_target or profile.targets)
        self.exporters = self.catalog.select_exporters(options.trtmatrix_exporter or profile.exporters)
        self.opsets: list[int] = options.trtmatrix_opset or []
        required = options.trtmatrix_require or profile.require
        if required not in list(Stage):
            raise InputError(f"--trtmatrix-require: no stage '{required}'. {suggest(required, Stage)}")
        if min([*self.opsets, 1 if options.trtmatrix_jobs is None else options.trtmatrix_jobs]) < 1:
            raise InputError("--trtmatrix-opset and --trtmatrix-jobs start at 1.")
        self.required = Stage(required)
        self._reuse = profile.reuse and not options.trtmatrix_fresh
        self._runs: dict[CellItem, BackgroundRun] = {}
        self._reached: list[Stage | None] = []

    @classmethod
    def of(cls, config: pytest.Config, root: Path) -> Project:
        name = f"trtmatrix:{root}"
        project = config.pluginmanager.get_plugin(name)
        if not isinstance(project, cls):
            config.pluginmanager.register(project := cls(config, root), name)
        return project

    def results(self, item: CellItem) -> list[Result]:
        """The first test to ask starts all that were selected."""
        if item not in self._runs:
            selected = [each for each in item.session.items if isinstance(each, CellItem) and each.project is self]
            # Under xdist every process lists every test, and does not know which it will be given.
            items = [item] if hasattr(self._config, "workerinput") else selected
            jobs = self._config.option.trtmatrix_jobs
            run = BackgroundRun(
                [each.cell for each in items], self.catalog, self._store(), jobs=jobs, reuse=self._reuse
            )
            self._runs |= dict.fromkeys(items, run)
        results = self._runs[item].results(item.cell)
        self._reached += [result.observed.reach for result in results]
        return results

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CellItem) and report.when == "call" and item.unchecked:
            setattr(report, UNCHECKED, item.unchecked)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for run in set(self._runs.values()):
            run.close()
        if self._misses_required_stage and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for problem in self.catalog.problems.values():
            terminalreporter.line(f"trtmatrix: {problem}", yellow=True)
        if self._misses_required_stage:
            terminalreporter.line(f"No target reaches the required stage, {self.required}, on this host.", red=True)

    @property
    def _misses_required_stage(self) -> bool:
        return bool(self._reached) and not any(each and each.order >= self.required.order for each in self._reached)

    def _store(self) -> Store:
        if out := self._config.option.trtmatrix_out:
            return Store(self._config.invocation_params.dir / out)
        if hasattr(self._config, "cache"):
            return Store(self._config.cache.mkdir("trtmatrix"))
        scratch = tempfile.TemporaryDirectory(prefix="trtmatrix-")
        self._config.add_cleanup(scratch.cleanup)
        return Store(Path(scratch.name))


class CaseCollector(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            project = Project.of(self.config, self.path.parent.parent)
        except InputError as error:
            self.session.shouldfail = "the options for trtmatrix are wrong"  # Once is enough.
            raise self.CollectError(str(error)) from None
        try:
            case = load_case(self.path.parent.resolve())
        except InputError as error:
            # A test that fails, since an error in collection would keep the other cases from running.
            yield BrokenCase.from_parent(self, name="readable", problem=str(error))
            return
        for model_source in case_sources(case.variants, project.exporters, project.opsets):
            for target in project.targets:
                parts = (
                    model_source.label.exporter,
                    f"opset{model_source.opset}" if project.opsets else "",
                    target.column,
                )
                name = f"{model_source.variant.name}[{'-'.join(filter(None, parts))}]"
                yield CellItem.from_parent(self, name=name, project=project, cell=PlannedCell(model_source, target))


class _CaseItem(pytest.Item):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.parent.name}/{self.name}"


class BrokenCase(_CaseItem):
    def __init__(self, *, problem: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._problem = problem

    def runtest(self) -> None:
        pytest.fail(self._problem, pytrace=False)


class CellItem(_CaseItem):
    def __init__(self, *, project: Project, cell: PlannedCell, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.project, self.cell = project, cell
        self.unchecked = ""
        self._rows: list[JudgedCell] = []

    def setup(self) -> None:
        """A host error or a broken case is raised here, where pytest calls it an error and not a failure."""
        expectations, problem = self.cell.model_source.variant.case.file.expect, ""
        try:
            self._rows = [JudgedCell(result, judge(result, expectations), []) for result in self.project.results(self)]
        except (HostError, InputError) as error:
            problem = f"{error} {getattr(error, 'advice', '')}"
        if not any(row.judgement.status.fails_run for row in self._rows):
            problem = next((_describe("error", row, row.host_error) for row in self._rows if row.host_error), problem)
        if problem:
            pytest.fail(problem, pytrace=False)

    def runtest(self) -> None:
        # With several kinds of GPU, the most serious status decides.
        row = min(self._rows, key=lambda each: (list(Status).index(each.judgement.status), _is_pass(each)))
        status, known, attempt = row.judgement.status, row.judgement.expectation, row.judged_verdict
        if status is Status.UNEXPECTED_FAILURE:
            pytest.fail(_describe(f"unexpected {attempt.outcome} at {attempt.stage}", row, attempt), pytrace=False)
        if status is Status.UNEXPECTED_PASS and known:
            expected = f"{known.outcome} at {known.stage} on {known.product} {known.versions}".strip()
            pytest.fail(f"[XPASS(strict)] the case expects {expected}, and that stage went well", pytrace=False)
        if status is Status.KNOWN_FAILURE:
            pytest.xfail(f"{attempt.outcome} at {attempt.stage}: {attempt.message}")
        if not _is_pass(row):
            self.unchecked = attempt.outcome.value if attempt.outcome.is_success else ""
            reason = f"{attempt.outcome}, with its numbers unchecked" if self.unchecked else str(attempt.outcome)
            raise pytest.skip.Exception(f"{reason}: {attempt.message}", _use_item_location=True)


def _is_pass(row: JudgedCell) -> bool:
    return row.result.outcome is Outcome.PASS


def _describe(heading: str, row: JudgedCell, attempt: Attempt) -> str:
    lines = [f"{heading}: {attempt.message}", attempt.advice, cell_name(row.result), *attempt.notes]
    return "\n".join([*filter(None, lines), "", *attempt.log.splitlines()[-_LOG_LINES:]])
