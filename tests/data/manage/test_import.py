import shlex
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from dgbench.data.manage import archives

KINDS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"]


def under(prefix, files):
    return {f"{prefix}/{name}": content for name, content in files.items()}


def saved(content, name="got.bin"):
    Path(name).write_bytes(content)
    return name


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_is_unpacked_and_found(dgbench, toy, toy_files, pack, stored, kind):
    archive = saved(pack({**under("./Données", toy_files), "__MACOSX/x": b""}, kind), "my [1]=é.bin")
    assert "toy is found: 60 images" in dgbench.ok("data", "import", archive, *toy()).out
    assert stored() == under("toy/Données", toy_files)


def test_a_zips_unmarked_names_are_utf8_and_may_have_backslashes(dgbench, toy, pack, stored):
    def zip_in(encoding):
        name = "a\\café.bmp".encode(encoding)
        stand_in = "x" * len(name)
        return saved(pack({stand_in: b"1"}).replace(stand_in.encode(), name))

    assert "Unpack it with another tool" in dgbench.refused("data", "import", zip_in("cp437"), *toy())
    dgbench.ok("data", "import", zip_in("utf-8"), *toy())
    assert stored() == {"toy/a/café.bmp": b"1"}


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("second", ["./a/x", "a/x/y"])
def test_a_name_that_comes_twice_leaves_nothing(dgbench, toy, pack, stored, kind, second):
    assert "twice" in dgbench.refused("data", "import", saved(pack({"a/x": b"1", second: b"2"}, kind)), *toy())
    assert not stored()


def test_a_zip_that_needs_a_password_leaves_nothing(dgbench, toy, stored):
    with zipfile.ZipFile("locked.zip", "w") as archive:
        archive.writestr("a/x", b"1")
        archive.getinfo("a/x").flag_bits |= 1
    assert "password" in dgbench.refused("data", "import", "locked.zip", *toy())
    assert not stored()


def test_the_suggested_check_works_as_printed(dgbench, toy_files, pack):
    result = dgbench.ok("data", "import", saved(pack(toy_files)), "dataset=folder", "data_root=it's $HOME")
    _, *arguments = shlex.split(result.out.partition("To check every image: ")[2])
    assert "60 images in 2 domains" in dgbench.ok(*arguments).out


def test_the_file_name_tells_the_dataset(dgbench, toy, toy_files, pack):
    _, *own = toy()
    assert "toy is found" in dgbench.ok("data", "import", saved(pack(toy_files), "TOY (1).zip"), *own).out
    assert "Add dataset=NAME" in dgbench.refused("data", "import", saved(pack(toy_files), "x.zip"), *own)


def test_a_second_archive_joins_the_first(dgbench, toy, toy_files, pack, stored):
    first, second = (saved(pack({n: c for n, c in toy_files.items() if n[0] == d}), f"{d}.zip") for d in "ab")
    assert "lacks the domain b" in dgbench.ok("data", "import", first, *toy()).out
    assert "toy is found" in dgbench.ok("data", "import", second, *toy()).out
    assert stored() == under("toy", toy_files)


def test_existing_files_are_kept(dgbench, toy, toy_files, pack, stored):
    Path("data/toy").mkdir(parents=True)
    Path("data/toy/notes.txt").write_bytes(b"mine")
    assert "would replace" in dgbench.refused("data", "import", saved(pack({**toy_files, "notes.txt": b""})), *toy())
    assert stored() == {"toy/notes.txt": b"mine"}
    assert "toy is found" in dgbench.ok("data", "import", saved(pack(toy_files), "all.zip"), *toy()).out
    assert "would replace" in dgbench.refused("data", "import", "all.zip", *toy())
    assert stored() == {"toy/notes.txt": b"mine", **under("toy/all", toy_files)}


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "{here}/out", "..\\out", "C:/out", "\x1b[2J/../../out"])
def test_a_member_that_would_leave_is_refused(dgbench, toy, toy_files, pack, tmp_path, kind, name):
    archive = saved(pack({**toy_files, name.format(here=tmp_path): b"x"}, kind))
    message = dgbench.refused("data", "import", archive, *toy())
    assert "outside the dataset's folder" in message
    assert "\x1b" not in message
    assert {path.name for path in tmp_path.iterdir()} == {"own", archive}


@pytest.mark.parametrize("special", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE, "zip"])
def test_links_and_devices_are_refused(dgbench, toy, pack, special):
    if special == "zip":
        member = zipfile.ZipInfo("link")
        member.external_attr = stat.S_IFLNK << 16
    else:
        member = tarfile.TarInfo("link")
        member.type, member.linkname = special, ".."
    archive = saved(pack({member: b""}, "zip" if special == "zip" else "tar"))
    assert "a link or a device" in dgbench.refused("data", "import", archive, *toy())
    assert not Path("data").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_half_an_archive_leaves_nothing(dgbench, toy, toy_files, pack, kind):
    whole = pack(toy_files, kind)
    assert "damaged or cut short" in dgbench.refused("data", "import", saved(whole[: len(whole) // 2]), *toy())
    assert not Path("data").exists()


def test_a_tar_cut_between_two_members_is_noticed(dgbench, toy, toy_files, pack):
    whole = pack(toy_files, "tar")
    assert "no proper end" in dgbench.refused("data", "import", saved(whole[: whole.index(b"b/rows/05")]), *toy())


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_changed_byte_leaves_nothing(dgbench, toy, toy_files, pack, stored, kind):
    content = bytearray(pack(toy_files, kind))
    content[len(content) // 2] ^= 1
    assert "damaged" in dgbench.refused("data", "import", saved(content), *toy())
    assert not stored()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("archives.MAX_MEMBERS", 59, "limit of 59 members"),
        ("archives.MAX_BYTES", 10_000, "GB unpacked"),
        ("archives.free_bytes", lambda folder: 10_000, "Free some space"),
    ],
)
def test_limits(dgbench, toy, toy_files, pack, monkeypatch, name, value, message):
    monkeypatch.setattr(f"dgbench.data.manage.{name}", value)
    assert message in dgbench.refused("data", "import", saved(pack(toy_files)), *toy())
    assert not Path("data").exists()


def test_a_huge_member_is_refused_by_its_header(dgbench, toy):
    member = tarfile.TarInfo("huge")
    member.size = archives.MAX_BYTES + 1
    assert "200 GB" in dgbench.refused("data", "import", saved(member.tobuf()), *toy())


@pytest.mark.parametrize("folder_exists", [False, True])
def test_a_killed_import_is_not_seen_and_can_be_repeated(
    dgbench, toy, toy_files, pack, stored, monkeypatch, folder_exists
):
    unpack = archives.unpack

    def unpack_and_stop(*arguments):
        unpack(*arguments)
        raise KeyboardInterrupt

    Path("data/toy" if folder_exists else "data").mkdir(parents=True)
    archive = saved(pack(under("toy", toy_files)))
    with monkeypatch.context() as patch:
        patch.setattr(archives, "unpack", unpack_and_stop)
        patch.setattr(archives.shutil, "rmtree", lambda *_, **__: None)  # a kill tidies nothing
        assert dgbench("data", "import", archive, *toy()).code == 130
    assert len(stored()) == len(toy_files)
    assert "toy was not found" in dgbench.refused("data", "check", *toy())
    dgbench.ok("data", "import", archive, *toy())
    assert stored() == under("toy/toy", toy_files)


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "is empty"), (b"<!DOCTYPE html>", "a web page"), (b"Rar!", "not a zip or tar")]
)
def test_other_files_are_named_for_what_they_are(dgbench, toy, content, message):
    assert message in dgbench.refused("data", "import", saved(content), *toy())
