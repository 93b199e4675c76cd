# bash 5.2 syntax
# commit.sh MESSAGE [--allow-empty]: commits everything in the tree.
# The commit goes on top of $BASE, if that is set, which folds in any commits of the student's own.
set -euo pipefail
shopt -s globstar nullglob
cd /work/repo

parent=${BASE:-HEAD}
for lock in .git/*.lock .git/refs/**/*.lock; do rm "$lock"; done # left by a git that was killed
git add --all
tree=$(git write-tree)
if [[ ${2-} != --allow-empty && $tree == "$(git rev-parse "$parent^{tree}")" ]]; then
  echo "There is nothing to commit." >&2
  exit 1
fi
commit=$(git commit-tree --no-gpg-sign "$tree" -p "$parent" -m "$1")
git update-ref HEAD "$commit"
