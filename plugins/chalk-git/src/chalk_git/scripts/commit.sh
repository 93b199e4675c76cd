# bash 5.2 syntax
# commit.sh MESSAGE [--allow-empty]: commits everything in the tree.
# The commit goes on top of $BASE, if that is set, which folds in any commits of the student's own.
# With $REPAIR_CLONE, it also takes unreadable files, and those of repositories that the student made inside the tree.
set -euo pipefail
shopt -s globstar nullglob
cd /work/repo

parent=${BASE:-HEAD}
for lock in .git/{,refs/**/,reftable/}*.lock; do rm "$lock"; done # left by a git that was killed

# git lists a nested repository as a folder, and would commit a link to it in place of its files.
unnest() {
  git --literal-pathspecs ls-files -z --others --exclude-standard -- "$1" | while IFS= read -rd '' path; do
    if [[ $path == */ ]]; then
      rm -rf -- "$path.git"
      unnest "$path"
    fi
  done
}
if [[ ${REPAIR_CLONE-} ]]; then
  chmod -R u+rX .
  git ls-files -z --stage | while IFS= read -rd '' entry; do
    path=${entry#*$'\t'}
    # A link that the parent commit has too is one of the project's own submodules.
    if [[ $entry == 160000* && $(git --literal-pathspecs ls-tree "$parent" -- "$path") != 160000* ]]; then
      git update-index --force-remove -- "$path"
    fi
  done
  unnest .
fi

git add --all
tree=$(git write-tree)
if [[ ${2-} != --allow-empty && $tree == "$(git rev-parse "$parent^{tree}")" ]]; then
  echo "There is nothing to commit." >&2
  exit 1
fi
commit=$(git -c i18n.commitEncoding=UTF-8 commit-tree --no-gpg-sign "$tree" -p "$parent" -m "$1")
git update-ref HEAD "$commit"
