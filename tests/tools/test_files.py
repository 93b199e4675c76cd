"""The file tools, in a real sandbox."""

import base64
import struct
import zlib

import pytest

ARGUMENTS = {
    "view_lines_in_file": {},
    "replace_in_file": {"old": "secret", "new": "changed"},
    "write_file": {"content": "changed"},
    "view_image_file": {},
}


def put(student, data):
    student.bash(f"base64 -d > f <<< '{base64.b64encode(data).decode()}'")


def get(student):
    return base64.b64decode(student.bash("base64 f"))


def view(student, **arguments):
    return student.call("view_lines_in_file", file_path="t/f", **arguments).text


def replace(student, old, new, **arguments):
    return student.call("replace_in_file", file_path="t/f", old=old, new=new, **arguments)


def refusal(student, tool, path):
    result = student.call(tool, file_path=path, **ARGUMENTS[tool])
    assert result.is_error
    return result.text.replace(path, "PATH")


def png(width):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(width + 1)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"0\r\na\r\nb\r\n", "0\r\né\r\nc\r\nb\r\n".encode()),
        (b"0\na\r\nb\nz", "0\né\r\nc\r\nb\nz".encode()),
        (b"\xef\xbb\xbfa\nb", "\ufeffé\nc\nb".encode()),
        ("\ufeffa\r\nb".encode("utf-16-le"), "\ufeffé\r\nc\r\nb".encode("utf-16-le")),
        (b"\xfc\na\nb\n", b"\xfc\n\xe9\nc\nb\n"),
        (b"\xc3\xbc\xff\na\nb\n", b"\xc3\xbc\xff\n\xc3\xa9\nc\nb\n"),
    ],
    ids=["crlf", "mixed", "bom", "utf-16", "latin-1", "stray-byte"],
)
def test_an_edit_keeps_line_ends_and_encoding(student, before, after):
    put(student, before)
    assert not replace(student, "a\nb", "é\nc\nb").is_error
    assert get(student) == after
    assert "\té\n" in view(student)


@pytest.mark.parametrize("tool", ["replace_in_file", "write_file"])
def test_a_change_keeps_mode_owner_and_links(student, tool):
    student.bash("printf secret > f; chmod 4751 f; ln f hard; ln -s f soft")
    before = student.bash("stat -c '%n %i %a %u %g %h %F' *")
    assert not student.call(tool, file_path="t/soft", **ARGUMENTS[tool]).is_error
    assert student.bash("stat -c '%n %i %a %u %g %h %F' *") == before
    assert student.bash("cat hard") == "changed"


def test_anothers_writable_file_stays_theirs(student):
    student.call("replace_in_file", file_path="/tmp/anyones", old="old", new="new")
    assert student.bash("cat /tmp/anyones; stat -c ' %u' /tmp/anyones") == "new 0\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("a", "b", "matches 2 times"), ("a\n  a", "b", "only in whitespace"), ("é", "→", "has no '→'")],
)
def test_a_refused_edit_changes_nothing(student, old, new, message):
    put(student, b"a\n\ta\n\xe9")
    result = replace(student, old, new)
    assert result.is_error
    assert message in result.text
    assert get(student) == b"a\n\ta\n\xe9"


def test_replace_all_in_a_large_file(student):
    student.bash("yes abc | head -n 500000 > f")
    assert "500000 matches" in replace(student, "b", "", replace_all=True).text
    assert student.bash("uniq -c f").split() == ["500000", "ac"]


def test_a_file_past_the_limit_is_refused(student):
    student.bash("truncate -s 1G f")
    for tool in ("replace_in_file", "view_image_file"):
        assert "over the limit" in refusal(student, tool, "t/f")


def test_written_files_and_folders_are_the_students(student):
    assert student.call("write_file", file_path="~/t/a/b/f", content="é\r\n").text.startswith("Created")
    assert student.bash("cat a/b/f; find a ! -uid $UID") == "é\r\n"
    assert student.call("write_file", file_path="t/a/b/f", content="").text.startswith("Overwrote")
    assert student.bash("wc -c < a/b/f") == "0\n"


def test_a_range_of_lines(student):
    student.bash("seq 100000 | head -c -1 > f")
    assert view(student, from_line=2, to_line=3) == "2\t2\n3\t3"
    assert view(student, from_line=99_999, to_line=200_000) == "99999\t99999\n100000\t100000"
    assert "last line is 100000" in view(student, from_line=100_001)
    assert "is before" in view(student, from_line=3, to_line=2)


def test_a_long_view_says_where_to_go_on(student):
    student.bash("seq 100000 > f")
    *rows, note = view(student, from_line=10_001).split("\n")
    assert rows == [f"{n}\t{n}" for n in range(10_001, 10_001 + len(rows))]
    assert note == f"[Output limit reached. Continue with from_line={10_001 + len(rows)}.]"


def test_lines_at_either_end_of_a_gigabyte(student):
    student.bash("seq 5 > f; truncate -s 1G f; printf '\\nlast\\n' >> f")
    before = int(student.call("peak_memory").text)
    assert view(student, to_line=5) == "1\t1\n2\t2\n3\t3\n4\t4\n5\t5"
    assert view(student, from_line=6).endswith("[... line cut]\n7\tlast")
    assert int(student.call("peak_memory").text) - before < 20_000


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "is empty"), (b"\x7fELF\0", "not a text file"), (png(1), "view_image_file")],
    ids=["empty", "binary", "image"],
)
def test_a_file_with_no_lines_to_show(student, data, message):
    put(student, data)
    assert message in view(student)


def test_an_image_comes_first(student):
    put(student, png(3))
    block = student.call("view_image_file", file_path="t/f").content[0]
    assert (block["type"], block["mimeType"]) == ("image", "image/png")
    assert base64.b64decode(block["data"]) == png(3)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"<svg/>", "not a PNG"), (png(3)[:-12], "incomplete"), (png(8001), "over the limit")],
    ids=["svg", "cut-short", "wide"],
)
def test_an_image_that_a_model_would_refuse(student, data, message):
    put(student, data)
    assert message in refusal(student, "view_image_file", "t/f")


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_only_regular_files_are_opened(student, tool):
    student.bash("mkfifo pipe")
    assert refusal(student, tool, "t/pipe") == "PATH: Not a regular file."
    assert refusal(student, tool, "/dev/zero") == "PATH: Not a regular file."
    assert refusal(student, tool, "/workdir/t") == "PATH: Is a directory."


@pytest.mark.parametrize("tool", ARGUMENTS)
def test_roots_paths_are_denied_whether_or_not_they_exist(student, tool):
    student.bash("ln -s ../locked/key there; ln -s ../locked/absent absent; ln -s ../locked folder")
    paths = ["locked/key", "locked/absent", "locked/absent/deeper", "/root_data/key", "/root_data/absent"]
    paths += ["t/there", "t/absent", "t/folder/key", "root-group", "/proc/1/environ", "/proc/self/environ"]
    errors = {path: refusal(student, tool, path) for path in paths}
    assert errors == dict.fromkeys(paths, "PATH: Permission denied.")


def test_a_link_swapped_in_during_a_call_is_denied(student):
    student.bash("echo mine > own; while :; do ln -f own n; mv n f; ln -s ../locked/key n; mv n f; done &")
    seen, calls = set(), 0
    while (calls := calls + 1) < 300 or not {"1\tmine", "t/f: Permission denied."} <= seen:
        seen.add(view(student))
        assert not any("secret" in text for text in seen)
        assert replace(student, "secret", "changed").is_error
