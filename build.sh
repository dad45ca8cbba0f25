#!/usr/bin/env bash
# ./build.sh               installs what is missing and builds; .venv/bin then holds the programs
# ./build.sh demo          the same, then compiles and runs an example
# ./build.sh dist          the same, then a wheel and a runtime-only tarball in dist/
# ./build.sh npu           the same, with Qualcomm's tools and the driver for them, which then stay
# ./build.sh test          the same, then the linters and every test
# ./build.sh test ARGS...  the same, then only what pytest selects with ARGS
set -euo pipefail
cd "$(dirname "$0")"

task=${1:-build}
case $task in
  build | demo | dist | npu | test) shift $(($# > 0)) ;;
  *) sed -n '2,7s/^# //p' "$0" >&2 && exit 2 ;;
esac

package_lists=(third_party/packages.txt)
requirement_lists=(third_party/requirements.txt)
if [[ $task == test ]]; then
  package_lists+=(third_party/packages-test.txt)
  requirement_lists+=(third_party/requirements-test.txt)
elif [[ $task == dist ]]; then
  requirement_lists+=(third_party/requirements-dist.txt)
elif [[ $task == npu ]]; then
  requirement_lists+=(third_party/requirements-npu.txt)
fi
# CMake builds the qnn driver wherever it finds ONNX Runtime's headers, for the wheel too.
export CMAKE_INCLUDE_PATH=$PWD/.venv/include${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}

install_system_packages() {
  if ! command -v dpkg-query > /dev/null; then
    echo "This is not Debian: install the like of ${package_lists[*]} yourself." >&2
    return
  fi
  local package missing=() as_root=()
  for package in $(sed 's/#.*//' "${package_lists[@]}"); do
    # A library has one status for each architecture.
    [[ $(dpkg-query -W -f '<${db:Status-Status}>' "$package" 2> /dev/null) == *'<installed>'* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo > /dev/null; then
      echo "Packages are missing, and so is sudo. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" > /dev/null
}

install_python_packages() {
  [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
  local list
  for list in "${requirement_lists[@]}"; do
    cmp -s "$list" ".venv/${list##*/}" && continue
    .venv/bin/pip install --quiet --disable-pip-version-check -r "$list"
    cp "$list" .venv/
  done
}

build() {
  local tests=OFF werror=OFF site_packages
  [[ $task == test ]] && tests=ON
  # Other compilers have other warnings, which should not stop a user's build.
  [[ $("${CXX:-c++}" -dumpversion) == 12 ]] && werror=ON
  cmake -S . -B build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DOMKIT_TESTS=$tests -DOMKIT_WERROR=$werror -DPython_EXECUTABLE="$PWD/.venv/bin/python"
  cmake --build build --parallel "$(nproc)"

  # Copies, not links: atc looks for Python beside itself.
  install -C build/bin/{atc,omrun,pyatc,set_env.sh} .venv/bin/
  site_packages=$(.venv/bin/python -c "import site; print(site.getsitepackages()[0])")
  echo "$PWD/build/site" > "$site_packages/omkit.pth"
}

make_packages() {
  rm -rf build/wheel build/omkit-runtime
  .venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheel .
  PATH=$PWD/.venv/bin:$PATH python/repair_wheel.sh build/wheel/*.whl dist
  cmake --install build --component runtime --strip --prefix build/omkit-runtime > /dev/null
  cp LICENSE build/omkit-runtime/
  tar -C build -czf "dist/omkit-runtime-$(uname -m).tar.gz" omkit-runtime
  ls dist/*
}

install_system_packages
install_python_packages
[[ $task != npu ]] || .venv/bin/python third_party/onnxruntime_headers.py .venv/include
build

case $task in
  build) echo "Built. Put $PWD/.venv/bin on PATH for atc, omrun, pyatc and a python with ge." ;;
  demo) .venv/bin/python docs/examples/demo/run.py ;;
  dist) make_packages ;;
  npu)
    cmake --build build --target omkit_driver_qnn > /dev/null # Fails if CMake left it out.
    echo "Built with Qualcomm's tools. Put $PWD/.venv/bin on PATH, and use atc --target=qnn."
    ;;
  test)
    if (($# > 0)); then exec .venv/bin/python -m pytest "$@"; fi
    .venv/bin/python tests/lint.py
    ctest --test-dir build --output-on-failure --parallel "$(nproc)"
    .venv/bin/python -m pytest -q --numprocesses="$(nproc)"
    ;;
esac
