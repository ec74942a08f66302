import pytest

from dgbench.common.errors import UserError
from dgbench.data.readers.benchmark import apply_lists
from dgbench.data.readers.class_folders import Sample

FILES = ("photo/dog/a 1.jpg", "photo/dog/b.jpg", "photo/éland/a 1.jpg")
TEXT = "photo/dog/a 1.jpg 1\nphoto/dog/b.jpg 1\nphoto/éland/a 1.jpg 2\n"


@pytest.fixture
def listed(tmp_path):
    def read(content, files=FILES):
        path = tmp_path / "list.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        samples = [Sample(file, *file.split("/")[1:]) for file in files]
        return tuple(sorted(sample.file for sample in apply_lists(samples, {"train": path}, "photo")))

    return read


SAVED = {
    "windows": TEXT.replace("\n", "\r\n").replace("/", "\\"),
    "utf-16": TEXT.encode("utf-16"),
    "bom": TEXT.encode("utf-8-sig"),
    "decomposed": TEXT.replace("é", "e\u0301"),
    "headed": f"# photo/dog/c.jpg 1\npath label\n\n{TEXT}Saved 1/2/2024",
    "spreadsheet": TEXT.replace("photo", '"photo').replace(".jpg ", '.jpg";').replace("\n", ",0;\n"),
    "more columns": TEXT.replace(".jpg ", ".jpg,").replace("\n", ",checked\n"),
    "absolute": TEXT.replace("photo", "/old disk/pacs/Photo"),
    "no domain": TEXT.replace("photo", "."),
    "no labels": "\n".join(FILES).upper(),
    "twice": TEXT * 2,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_list_saved_another_way_reads_the_same(listed, form):
    assert listed(SAVED[form]) == FILES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "photo/dog/c", "line 4: expected .* found 'photo/dog/c'"),
        (TEXT.replace("1\n", "1", 1), "line 1: expected"),
        (TEXT.replace("b.jpg 1", "b.jpg 1.5"), "line 2: expected"),
        (TEXT.replace("photo", "cartoon"), "line 1: cartoon/dog/a 1.jpg is not in the folder photo"),
        ("\n", "lists no images"),
        (TEXT.encode("cp1252"), "is not UTF-8.* dataset.encoding"),
        (b"PK\x03\x04\0\0", "is a workbook"),
    ],
    ids=["cut short", "joined", "fraction", "other domain", "empty", "cp1252", "workbook"],
)
def test_a_damaged_list_is_refused(listed, content, message):
    with pytest.raises(UserError, match=message):
        listed(content)


def test_files_that_differ_in_letter_case_alone_stay_apart(listed):
    files = ("photo/dog/A.jpg", "photo/dog/a.jpg")
    assert listed("\n".join(files), files) == files
