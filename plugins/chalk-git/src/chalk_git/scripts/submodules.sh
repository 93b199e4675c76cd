# bash 5.2 syntax
# submodules.sh edits|ignore|reset: looks after the insides of submodules, which no commit of the ticket can hold.
#   edits   prints the path of each one that was changed, and writes the changes to /chalk/submodules.diff
#   ignore  has each one ignore what is now untracked in it
#   reset   puts each one back to its commit
set -euo pipefail
shopt -s dotglob nullglob
cd /work/repo
LC_ALL=C

edits() {
  if [[ ! -e $path/.git ]]; then
    local files=("$path"/*)
    if ((${#files[@]})); then printf '%s\0' "$path"; fi
  elif [[ $(git -C "$path" rev-parse HEAD) != "$commit" || $(git -C "$path" status --porcelain) ]]; then
    printf '%s\0' "$path"
    git -C "$path" add --all --intent-to-add
    git -C "$path" diff --binary --src-prefix="a/$path/" --dst-prefix="b/$path/" "$commit" >>/chalk/submodules.diff
    git -C "$path" reset --quiet
  fi
}

ignore() {
  [[ -e $path/.git ]] || return 0
  git -C "$path" ls-files -z --others --exclude-standard | while IFS= read -rd '' file; do
    echo "/${file//[^A-Za-z0-9._\/-]/?}"
  done >>"/chalk/ignored-$number"
}

reset() {
  [[ -e $path/.git ]] || return 0
  git -C "$path" reset --quiet --hard "$commit"
  git -C "$path" clean --quiet -ffd
}

: >/chalk/submodules.diff
mapfile -td '' fields </src.git/submodules
for ((number = 0; number * 4 < ${#fields[@]}; number++)); do
  path=${fields[number * 4]}
  commit=${fields[number * 4 + 3]}
  case $1 in
  edits) edits ;;
  ignore) ignore ;;
  reset) reset ;;
  esac
done
