# bash 5.2 syntax
# clone.sh BRANCH AUTHOR EMAIL: clones the branch into /work/repo, committing as the user.
# With $MEND, it only brings back a .git that the student deleted or replaced, at $BASE, and leaves the files alone.
# Standard input is then a pack of the commits made since the first clone.
set -euo pipefail

# The store may belong to another user, and git takes this setting from no repository's own config.
export GIT_CONFIG_GLOBAL=/chalk/gitconfig
printf '[safe]\n\tdirectory = /src.git\n' >"$GIT_CONFIG_GLOBAL"
clone=(git clone --quiet --shared --template= --branch "$1"
  --config "user.name=$2" --config "user.email=$3" --config core.excludesFile=/chalk/ignored /src.git)
mark=/work/repo/.git/chalk

if [[ ! ${MEND-} ]]; then
  "${clone[@]}" /work/repo
elif [[ ! -e $mark ]]; then
  rm -rf /work/repo/.git /work/.mended
  "${clone[@]}" --no-checkout /work/.mended
  mkdir -p /work/repo
  mv /work/.mended/.git /work/repo
  git -C /work/repo unpack-objects -q
  git -C /work/repo reset --quiet "$BASE"
fi
: >"$mark"

[[ ${FOR_EDITS-} ]] || exit 0
cd /work/repo

# git reads again, at every command, each file that is as new as the index. Older ones it takes on trust.
if [[ ${BACKDATE-} ]] && command -v xargs >/dev/null; then
  git ls-files -z | xargs -0r touch -hcd "@$((EPOCHSECONDS - 1))" --
fi

# A file whose CRLFs were committed before an attribute forbade them would pass for the student's edit.
if ! git update-index --refresh >/dev/null; then
  mkdir -p .git/info
  LC_ALL=C
  git ls-files -z --modified | while IFS= read -rd '' path; do
    echo "/${path//[^A-Za-z0-9._\/-]/?} -text"
  done >.git/info/attributes
fi
