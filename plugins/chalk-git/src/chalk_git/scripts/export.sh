# bash 5.2 syntax
# export.sh BASE: writes the commits since BASE to /chalk/out.bundle.
set -euo pipefail
cd /work/repo

git bundle create --quiet - "$1..HEAD" >/chalk/out.bundle
