# bash 5.2 syntax
# lfs.sh smudge|clean SOURCE: git's filter for files in Git LFS, so that an image needs no git-lfs.
# Content comes from the host's SOURCE. New content goes where git-lfs would put it, and Chalk fetches it from there.
set -euo pipefail

own=$(git rev-parse --git-common-dir)/lfs
mkdir -p "$own"
input=$own/input-$$
trap 'rm -f "$input"' EXIT
cat >"$input"
size=$(stat -c %s "$input")

pointer=$'^version https://git-lfs.*\noid sha256:([0-9a-f]{64})'
oid=
if ((size < 1024)) && [[ $(tr -d '\0' <"$input") =~ $pointer ]]; then
  oid=${BASH_REMATCH[1]}
fi

if [[ $1 == smudge && $oid ]]; then
  for folder in "$2/lfs" "$own"; do
    content=$folder/objects/${oid:0:2}/${oid:2:2}/$oid
    if [[ -e $content ]]; then
      cat "$content"
      exit
    fi
  done
fi

# A pointer whose content the host lacks stays a pointer, and LFS keeps an empty file as it is.
if [[ $1 == smudge || $oid || $size == 0 ]]; then
  cat "$input"
  exit
fi

oid=$(sha256sum <"$input")
oid=${oid%% *}
place=objects/${oid:0:2}/${oid:2:2}
if [[ ! -e $2/lfs/$place/$oid ]]; then
  mkdir -p "$own/$place"
  mv "$input" "$own/$place/$oid"
fi
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$oid" "$size"
