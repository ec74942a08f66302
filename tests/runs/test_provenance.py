import subprocess

from dgbench.runs import provenance


def test_only_edited_code_makes_the_commit_dirty(tmp_path, monkeypatch):
    code, record = tmp_path / "dgbench/__init__.py", tmp_path / "results/result.json"
    for file in (code, record):
        file.parent.mkdir()
        file.touch()
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m first"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setattr("dgbench.__file__", str(code))
    commit = provenance._commit.__wrapped__
    clean = commit()
    assert len(clean) == 40
    record.write_text("{}")
    assert commit() == clean
    code.write_text("# edited")
    assert commit() == f"{clean}-dirty"
