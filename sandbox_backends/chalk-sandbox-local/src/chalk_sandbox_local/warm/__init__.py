"""The warm process, and each sandbox until it becomes the proctor.

`launch` gives the process namespaces and a root of its own, `server` forks it for each sandbox, and `enclose`
shuts the fork in. The warm process holds Chalk and its libraries, and never a secret or a run's state.
"""
