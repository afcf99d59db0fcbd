"""A site that takes files over from the previous one is the same as a site that is written from nothing."""

import shutil

from support.fake_store import CASES, add_run, attempt, result, sample_store, suite_result
from trtmatrix.report import cell_data
from trtmatrix.report.site import write_site
from trtmatrix.store.store import Store


def files(site):
    return {
        str(path.relative_to(site)): path for path in site.rglob("*") if path.is_file() and path.name != ".parts.json"
    }


def test_only_the_data_of_changed_cells_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cell_data, "_CELLS_PER_FILE", 10)
    store, cases = sample_store(tmp_path / "kept"), dict(CASES)
    site = write_site(store, cases).parent

    def rewritten():
        """Write the site again, compare it with a new one, and return the reusable files that were not reused."""
        before = {name: path.stat().st_ino for name, path in files(site).items()}
        write_site(store, cases)
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        shutil.copytree(store.folder, tmp_path / "new" / "runs")
        new, own = files(write_site(Store(tmp_path / "new"), cases).parent), files(site)
        assert own.keys() == new.keys()
        assert [name for name in own if own[name].read_bytes() != new[name].read_bytes()] == []
        names = [name for name, path in own.items() if path.stat().st_ino != before.get(name)]
        return sorted(name.partition("-")[0] for name in names if name.startswith(("data/cells", ".conditions")))

    add_run(store, "2026-03-03T02:00:00Z", [result("resnet", "rtx-1.7", attempt("crash", "build", log="new"))])
    assert rewritten() == ["data/cells"]

    cases["layer-norm"] = cases["layer-norm"].model_copy(update={"expect": ()})
    assert rewritten() == ["data/cells"]

    missing = attempt("fail", "parse", "No importer registered for op: Foo", unsupported=("Foo",))
    add_run(store, "2026-02-01T02:00:00Z", [suite_result("test_foo", "Foo", "rtx-1.7", missing)])
    for path in site.glob("data/logs-*.js"):
        path.write_text("damaged")
    assert ".conditions.json" in rewritten()
