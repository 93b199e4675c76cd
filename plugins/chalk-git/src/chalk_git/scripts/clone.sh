# bash 5.2 syntax
# clone.sh BRANCH AUTHOR EMAIL: clones the branch into /work/repo, committing as the user.
# With $REPAIR_CLONE, it only brings back a .git that the student deleted or replaced, at $BASE. The files stay.
# Standard input is then a pack of the commits made since the first clone.
# $AGE_BY (`backdating` or `waiting`) and $CHECK_LINE_ENDS make the clone ready for edits.
set -euo pipefail

# The source may belong to another user, and git takes this setting from no repository's own config.
export GIT_CONFIG_GLOBAL=/chalk/gitconfig
printf '[safe]\n\tdirectory = /src.git\n' >"$GIT_CONFIG_GLOBAL"
identity=(--config "user.name=$2" --config "user.email=$3")
mark=/work/repo/.git/chalk

# clone SOURCE FOLDER [OPTION...]
clone() {
  local filter=()
  if [[ -d $1/lfs ]]; then
    filter=(--config "filter.lfs.smudge=bash /src.git/lfs.sh smudge $1" --config filter.lfs.required=true
      --config "filter.lfs.clean=bash /src.git/lfs.sh clean $1" --config lfs.skipDownloadErrors=true)
  fi
  git clone --quiet --shared --template= "${identity[@]}" "${filter[@]}" "${@:3}" -- "$1" "$2"
}

# The second refspec brings the base branch under its own name. `uploadpack` lets a later `git fetch` read the source.
options=(--branch "$1" --config core.excludesFile=/chalk/ignored --config 'remote.origin.fetch=+refs/host/*:refs/*'
  --config 'remote.origin.uploadpack=git -c safe.directory=/src.git upload-pack')

clone_submodules() {
  local fields number source path parent name
  mapfile -td '' fields </src.git/submodules
  for ((number = 0; number * 4 < ${#fields[@]}; number++)); do
    source=/src.git/modules/$number
    [[ -d $source ]] || continue
    path=/work/repo/${fields[number * 4]}
    parent=/work/repo/${fields[number * 4 + 1]}
    name=${fields[number * 4 + 2]}
    printf '\tdirectory = %s\n' "$source" >>"$GIT_CONFIG_GLOBAL"
    echo __pycache__/ >"/chalk/ignored-$number"
    clone "$source" "$path" --config "core.excludesFile=/chalk/ignored-$number"
    # With this, a rubric's own `git submodule update --init` finds nothing left to do.
    git -C "$parent" config "submodule.$name.url" "$source"
  done
}

if [[ ! ${REPAIR_CLONE-} ]]; then
  clone /src.git /work/repo "${options[@]}"
  if [[ -e /src.git/submodules ]]; then clone_submodules; fi
elif [[ ! -e $mark ]]; then
  rm -rf /work/repo/.git /work/.repaired
  clone /src.git /work/.repaired "${options[@]}" --no-checkout
  mkdir -p /work/repo
  mv /work/.repaired/.git /work/repo
  git -C /work/repo unpack-objects -q
  git -C /work/repo reset --quiet "$BASE"
fi
: >"$mark"

cd /work/repo

# At every command, git reads again each file that is from the same second as the index, and `add` stores it again.
# Older ones it takes on trust.
if [[ ${AGE_BY-} == backdating ]] && command -v xargs >/dev/null; then
  git ls-files -z | xargs -0r touch -hcd "@$((EPOCHSECONDS - 1))" --
  git update-index -q --refresh
elif [[ ${AGE_BY-} == waiting ]]; then
  # Nothing else runs here yet, so the index is still right in the next second. The clock for files lags a little.
  sleep "$((1020000 - 10#${EPOCHREALTIME: -6}))e-6"
  touch .git/index
fi

# A file whose CRLFs were committed before an attribute forbade them would pass for the student's edit.
if [[ ${CHECK_LINE_ENDS-} ]] && ! git update-index --refresh >/dev/null; then
  mkdir -p .git/info
  LC_ALL=C
  git ls-files -z --modified | while IFS= read -rd '' path; do
    echo "/${path//[^A-Za-z0-9._\/-]/?} -text"
  done >.git/info/attributes
fi
