"""What the tests share, beyond `chalk.testing`."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
