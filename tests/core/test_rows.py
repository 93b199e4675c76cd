"""Rows as pandas, spreadsheets and databases give them."""

import pytest

from chalk.sdk import Settings, UsageError, select_tasks

# These stand in for NumPy's and pandas' types, which Chalk knows by `tolist` and by name.
TYPES = """
    import datetime, decimal, uuid
    from math import nan

    class int64:
        def __init__(self, n): self.n = n
        def tolist(self): return self.n

    class NAType: pass
"""


def dataset(project, rows, body=""):
    project.write("src/environment/kinds.py", TYPES)
    names = "vars(__import__('environment.kinds').kinds)"
    return project.task(f"instances = classmethod(lambda cls: eval({rows!r}, {names}))\n{body}")


def loaded(project):
    return select_tasks(["example"], Settings.load(project.root))


@pytest.mark.parametrize("blank", ["nan", "None", "''", "' '", "NAType()"])
def test_a_blank_optional_cell_is_unset(project, blank):
    columns = "system_prompt image dockerfile student_dependencies workdir repo student_data root_data limits resources"
    rows = f"[{{'id': 1, **dict.fromkeys({columns.split()}, {blank})}}, {{'id': 2, 'limits': {{'seconds': {blank}}}}}]"
    one, two = loaded(dataset(project, rows, "system_prompt = 'Be brief.'"))
    assert (one.system_prompt, one.image, one.dockerfile, one.student_dependencies) == ("Be brief.", None, None, None)
    assert (one.workdir, one.repo, one.limits.seconds, two.limits.seconds) == (None, None, 3600, 3600)


def test_common_types_are_converted(project):
    cells = "datetime.date(2024, 1, 2), b'caf\\xc3\\xa9', decimal.Decimal('1.10'), int64(3), NAType(), uuid.UUID(int=0)"
    (task,) = loaded(dataset(project, f"[{{'id': int64(7), 'cells': [{cells}]}}]"))
    assert task.id == "example/7"
    assert task.row["cells"] == ["2024-01-02", "café", "1.10", 3, None, "00000000-0000-0000-0000-000000000000"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("{'id': nan}", "row 2 of instances() must be a JSON object with an `id`"),
        ("{'id': 'b', 'picture': b'\\xff'}", "row 2 of instances(), column `picture`: it holds bytes that are not"),
        ("{'id': 'b', 'tags': [object()]}", "row 2 of instances(), column `tags`: it holds a value of the type object"),
        ("{'id': 'b', 'system_prompt': 5}", "in the row 'b', `system_prompt` must be text"),
        ("{'id': 'b', 'student_dependencies': 5}", "in the row 'b', `student_dependencies` must be a list"),
        ("{'id': 'b', 'dockerfile': 'FROM x\\n' * 999}", "in the row 'b', `dockerfile` must be the path of a file"),
        ("{'id': 'b', 'dockerfile': 'root_data'}", "could copy root_data into the student's image"),
        ("{'id': 'b', 'dockerfile': 'root_data', 'image': 'x'}", "not both"),
    ],
)
def test_a_bad_cell_is_refused_by_row_and_column(project, row, words):
    project.write("root_data/Dockerfile", "FROM x")
    with pytest.raises(UsageError) as caught:
        loaded(dataset(project, f"[{{'id': 'a'}}, {row}]"))
    assert words in str(caught.value)
    assert "Unknown task" not in str(caught.value)


def test_a_blank_key_is_an_error_that_names_the_row_and_the_column(local, project):
    dataset(project, "[{'id': 'q7', 'key': nan}]", "judge = property(lambda self: exact_answer(self.row['key']))")
    result = local.run(project)
    assert (result.score, result.steps) == (None, [])
    assert "the row 'q7', which is blank in `key`" in result.error


def test_numbers_in_details_stay_numbers(local, project):
    project.write("src/environment/kinds.py", TYPES)
    project.task("""
        def judge(self, attempt):
            from environment.kinds import decimal, int64
            return Score(1, {int64(1): [int64(2), decimal.Decimal("0.5")]})
    """)
    assert local.run(project).steps[0]["details"] == {"1": [2, 0.5]}


def test_a_row_has_its_own_student_dependencies(local, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    rows = "[{'id': 'own', 'student_dependencies': '[\"iniconfig\"]'}, {'id': 'shared'}]"
    dataset(project, rows)
    look = 'for name in iniconfig pytest; do python -c "import $name" 2>/dev/null && echo $name; done; true'
    assert local.seat(project, "example/own").bash(look).split() == ["iniconfig"]
    assert local.seat(project, "example/shared").bash(look).split() == ["iniconfig", "pytest"]


def test_each_row_gets_its_own_wishes_however_they_repeat(project):
    body = """
@property
def tools(self): return self.row["use"]
@property
def student_dependencies(self, packages=[]):
    packages[:] = [self.row["package"]]
    return packages
"""
    kinds = [("bash", "a", 5), ("bash", "a", 5), ("bash", "b", 5), ("bash", "b", 6), ("write_file", "b", 6)] * 2
    rows = [{"id": n, "use": [t], "package": p, "limits": {"seconds": s}} for n, (t, p, s) in enumerate(kinds)]
    tasks = loaded(dataset(project, repr(rows), body))
    assert [(*task.tools, *task.student_dependencies, task.limits.seconds) for task in tasks] == kinds


def test_one_row_that_no_backend_can_run_stops_the_batch_before_it_starts(project):
    dataset(project, "[{'id': n, 'resources': {'cpus': 9999 if n == 500 else 1}} for n in range(1000)]")
    done = project.chalk("run", "--backend", "local", "--agent", "none", status=1)
    assert "example/500" in done.stderr
    assert not list(project.root.glob("runs/*/*/result.json"))
