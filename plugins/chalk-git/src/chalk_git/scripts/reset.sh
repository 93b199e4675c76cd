# bash 5.2 syntax
# reset.sh: discards whatever a read-only call left in the tree, and any commits made since $BASE, if that is set.
# Ignored files stay, as the dependencies are among them.
set -euo pipefail
shopt -s globstar nullglob
cd /work/repo

for lock in .git/{,refs/**/,reftable/}*.lock; do rm "$lock"; done # left by a git that was killed
git reset --quiet --hard "${BASE:-HEAD}"
git clean --quiet -ffd
