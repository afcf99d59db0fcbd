from trtmatrix.report.writer import SiteWriter


def test_a_damaged_or_unusable_cache_of_templates_is_ignored(tmp_path, monkeypatch):
    def load(cache):
        monkeypatch.setenv("TRTMATRIX_CACHE", str(cache))
        return SiteWriter(tmp_path, {}).templates.get_template("base.html").blocks.keys()

    blocks = load(tmp_path)
    (compiled,) = (tmp_path / "templates").iterdir()
    compiled.write_bytes(compiled.read_bytes()[:20])
    assert load(tmp_path) == load(compiled) == blocks
