"""The programs that the Python judges run as the student.

The student cannot read the root venv, so this package is copied out under another name, and imports itself only
relatively. It may run on an image's own Python, from 3.8 on, and uses nothing of Chalk's. `witness` and what it imports
run on a repository's own Python, from 3.6 on, so they quote the annotations that are newer than that.
"""
