# bash 5.2 syntax
# reset.sh: discards whatever a read-only call left in the tree, and any commits made since $BASE, if that is set.
# Ignored files stay, as the dependencies are among them.
set -euo pipefail
cd /work/repo

[[ ! -e .git/index.lock ]] || rm .git/index.lock # left by a git that was killed
git reset --quiet --hard "${BASE:-HEAD}"
git clean --quiet -ffd
