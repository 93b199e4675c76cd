# Unpacks on a node the parts of Chalk's runtime that it lacks. The arguments are the week, and then the parts' keys.
# Chalk answers each line that this prints, so no program here can read ahead into what is meant for the next.
set -eu
week=$1
shift
[ -n "$(timeout 600 head -n 1)" ]

chmod 700 /cache
mkdir -p "/cache/$week"
for folder in /cache/[0-9]*; do
    if [ "${folder##*/}" -lt $((week - 4)) ]; then rm -rf "$folder" || true; fi
done

# The kubelet makes an empty folder for a part that is missing.
has() { [ -n "$(ls -A "$1" 2>/dev/null)" ]; }

cd "/cache/$week"
for key; do
    # Another command may be sending this part, or may have been killed while it did.
    for _ in $(seq 60); do
        if has "$key" || mkdir "$key.claim" 2>/dev/null; then break; fi
        sleep 1
    done
    if has "$key"; then continue; fi
    draft=$(mktemp -d draft.XXXXXX)
    trap 'rm -rf "$draft" "$key.claim"' EXIT
    chmod 755 "$draft"
    echo "$key"
    read -r size
    echo send
    head -c "$size" | tar -xzf - -C "$draft"
    echo unpacked
    read -r _ # This fails if the stream was cut short.
    sync -f "$draft"
    mv -T "$draft" "$key" || has "$key"
    rm -rf "$draft" "$key.claim"
done
echo done
