"""A second account of a test run, which the report has to agree with.

The student's code runs inside the runner, and can write any report. So the tests are edited to write to a log of their
own when they start, and when they have got to their end with no failure. There is a module for each language.
"""
