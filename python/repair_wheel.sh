#!/usr/bin/env bash
# repair_wheel.sh WHEEL FOLDER: writes a manylinux wheel, with the system libraries that it needs inside.
set -euo pipefail

# The programs on PATH find ours only once they are installed. NVIDIA's are the user's to install.
auditwheel repair "$1" --wheel-dir "$2" \
  --exclude libge_compiler.so --exclude librt2.so --exclude libascendcl.so \
  --exclude 'libcublas*' --exclude 'libcuda*' --exclude 'libcudnn*'
