# Unpacks on a node the parts of Chalk's runtime that it lacks. The arguments are the week, and then the parts' keys.
# Chalk answers each line that this prints, so no program here can read ahead into what is meant for the next.
set -eu
week=$1
shift
[ -n "$(timeout 600 head -n 1)" ]

chmod 700 /cache
mkdir -p "/cache/$week"
# Another command may be sending the same parts.
exec 9>/cache/lock
timeout 120 flock 9 || true
for folder in /cache/[0-9]*; do
    if [ "${folder##*/}" -lt $((week - 4)) ]; then rm -rf "$folder" || true; fi
done

cd "/cache/$week"
for key; do
    # The kubelet makes an empty folder for a part that is missing.
    if [ -n "$(ls -A "$key" 2>/dev/null)" ]; then continue; fi
    draft=$(mktemp -d draft.XXXXXX)
    trap 'rm -rf "$draft"' EXIT
    chmod 755 "$draft"
    echo "$key"
    read -r size
    echo send
    head -c "$size" | tar -xzf - -C "$draft"
    echo unpacked
    read -r _ # This fails if the stream was cut short.
    sync -f "$draft"
    # This fails if another command has been quicker all the same.
    mv -T "$draft" "$key" 2>/dev/null || rm -rf "$draft"
done
echo done
