"""The search for made-up work that passes a task's Python tests.

This package is copied into a sandbox and run by the image's own Python, where the tests find their libraries. So it
needs only the standard library of Python 3.8, and its imports are relative.
"""
