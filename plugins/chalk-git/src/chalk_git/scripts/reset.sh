# bash 5.2 syntax
# reset.sh: discards whatever a read-only call left in the tree, and any commits made since $BASE, if that is set.
# Ignored files stay, as the dependencies are among them.
set -euo pipefail
shopt -s globstar nullglob
cd /work/repo

for lock in .git/{,refs/**/,reftable/}*.lock; do rm "$lock"; done # left by a git that was killed

# There is seldom anything to discard. Two looks that write nothing find that out, side by side.
export GIT_OPTIONAL_LOCKS=0
exec 3< <(git clean --dry-run -ffd || echo "It failed.") # `wait` sometimes loses the status of such a process.
state=$(git status --porcelain=v2 --branch --no-ahead-behind --untracked-files=no --ignore-submodules=dirty)
mapfile -u 3 untracked

if [[ $state != "# branch.oid ${BASE-}"$'\n'* || $state == *$'\n'[^#]* || -e .git/MERGE_MSG ]]; then
  git reset --quiet --hard "${BASE:-HEAD}"
elif ((${#untracked[@]} == 0)); then
  exit 0
fi
git clean --quiet -ffd
