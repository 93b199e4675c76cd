"""What one student uses up is not taken from the next."""

# It takes at most 4,096, and keeps them.
TAKE_INOTIFY = """
import ctypes, os, time
libc = ctypes.CDLL(None)
print(sum(libc.inotify_init() >= 0 for _ in range(4096)), flush=True)
if os.fork() == 0:
    time.sleep(600)
"""


def test_a_student_that_takes_every_inotify_instance_leaves_its_neighbour_as_many(classroom, project):
    project.task().write("student_data/take.py", TAKE_INOTIFY)
    students = [classroom.seat(project) for _ in range(2)]
    take = "/.chalk/python/bin/python -S take.py > count; cat count"
    first, second = (int(student.bash(take)) for student in students)
    assert first == second > 0
