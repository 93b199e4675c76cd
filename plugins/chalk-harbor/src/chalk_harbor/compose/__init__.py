"""A task's `docker-compose.yaml`. Its service `main` is the student's sandbox, and the others become services.

Whatever Chalk would not do as Docker does is refused by name.
"""

FILE = "environment/docker-compose.yaml"
"""To Harbor, one that ends in .yml is only data."""
