import pytest

from rail_recon.errors import RailReconError
from rail_recon.runs.staging import check_free, staged_file, staged_folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_appears_only_when_whole(tmp_path, exists):
    final = tmp_path / "out"
    if exists:
        final.mkdir()
    with staged_folder(final) as stage:
        (stage / "a").touch()
        assert not (final / "a").exists()
    assert (names(tmp_path), names(final)) == (["out"], ["a"])


def test_a_failure_leaves_what_was_there(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("old")
    with pytest.raises(ZeroDivisionError), staged_folder(tmp_path / "out", replace=True) as stage:
        (stage / "new").write_text(str(1 / 0))
    with pytest.raises(ZeroDivisionError), staged_file(tmp_path / "out/old") as file:
        file.write(bytes(1 // 0))
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["old"])
    assert (tmp_path / "out/old").read_text() == "old"


def test_a_folder_is_replaced_only_on_request(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch()
    with pytest.raises(RailReconError, match="never overwritten"), staged_folder(tmp_path / "out"):
        pass
    with staged_folder(tmp_path / "out", replace=True) as stage:
        (stage / "new").touch()
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["new"])


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_file_in_the_way_is_named(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(RailReconError, match="file is a file"):
        check_free(tmp_path / out)
