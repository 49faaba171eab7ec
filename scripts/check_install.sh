#!/usr/bin/env bash
# Install fracjax as users do, from a wheel and from a git URL, into an empty
# environment outside the checkout, and run the README's first example there.
# The wheel is built from the working tree; the git URL gives the last commit.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${1:-python$(cat "$root/.python-version")}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

awk '/^```python$/ {inside = 1; next} inside && /^```$/ {exit} inside' \
    "$root/README.md" >"$work/example.py"
grep -q fracjax "$work/example.py" || {
    echo "README.md has no Python example that uses fracjax." >&2
    exit 1
}

# With -I, neither PYTHONPATH nor the current folder can stand in for the install.
try() {
    echo "== Installing $1"
    "$work/venv/bin/python" -I -m pip install -q --no-compile "$1"
    (cd "$work" && MPLBACKEND=Agg venv/bin/python -I example.py)
    "$work/venv/bin/python" -I -m pip uninstall -q -y fracjax
}

"$python" -m venv "$work/venv"
"$python" -m pip wheel -q --no-deps --wheel-dir "$work" "$root"
try "$work"/fracjax-*.whl
try "git+file://$root"
echo "Both installs ran the README's example."
