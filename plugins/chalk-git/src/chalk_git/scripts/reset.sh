# bash 5.2 syntax
# reset.sh: discards whatever a read-only call left in the tree, and any commits made since $BASE, if that is set.
# Ignored files stay, as the dependencies are among them.
set -euo pipefail
shopt -s globstar nullglob
cd /work/repo

for lock in .git/{,refs/**/,reftable/}*.lock; do rm "$lock"; done # left by a git that was killed

# `status` reads a large tree on several cores, and `reset` on one. It is seldom that there is something to reset.
state=$(git status --porcelain=v2 --branch --no-ahead-behind --untracked-files=no --ignore-submodules=dirty)
if [[ $state != "# branch.oid ${BASE-}"$'\n'* || $state == *$'\n'[^#]* || -e .git/MERGE_MSG ]]; then
  git reset --quiet --hard "${BASE:-HEAD}"
fi
git clean --quiet -ffd
