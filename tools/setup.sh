# Sourced by the other scripts: goes to the top of the repository, and defines what they share.
# shellcheck shell=bash disable=SC2034

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

build_packages=(g++ meson ninja-build pkgconf libfmt-dev libflatbuffers-dev flatbuffers-compiler
  libprotozero-dev libxxhash-dev libstb-dev libcli11-dev nlohmann-json3-dev)
test_packages=("${build_packages[@]}" catch2 ccache cmake python3-dev python3-venv clang-14 clang-tools-14)
cache=${PLAIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/plait}

# The tests and the benchmarks run ONNX Runtime, which would otherwise report its use.
export ORT_DISABLE_TELEMETRY=1

# So that a clone in another folder finds what was compiled with debug information.
export CCACHE_NOHASHDIR=1

say() {
  echo "==> $*" >&2
}

# On Debian, installs those of the packages that are missing. Elsewhere it can only name them.
require_packages() {
  if ! grep -qsx 'ID=debian' /etc/os-release; then
    say "This is not Debian, so nothing is installed. You need your system's equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if ! dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)); then
    return
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# configure FOLDER -DOPTION=VALUE...: sets a build folder up, or changes these options in one that exists.
configure() {
  if [[ -f $1/build.ninja ]]; then
    # This first, so that a folder from an older commit learns of new options.
    ninja -C "$1" build.ninja >&2
    meson configure "$@" >&2
  else
    meson setup "$@" >&2
  fi
}

# require_venv FOLDER PACKAGE...: makes a virtual environment with these packages, unless it is there.
require_venv() {
  local venv=$1
  shift
  if [[ $(cat "$venv/installed" 2>/dev/null) != "$*" ]]; then
    say "Installing into $venv: $*"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
    echo "$*" >"$venv/installed"
  fi
}

# Sets `toolkit` to the folder of a CUDA 13 Toolkit. Where there is none, it makes one from NVIDIA's wheels.
require_toolkit() {
  local nvcc
  nvcc=$(command -v nvcc || true)
  for toolkit in "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda; do
    if [[ -n $toolkit && -e $toolkit/lib64/libnvrtc.so.13 ]]; then
      return
    fi
  done
  require_venv "$cache/cuda-venv" nvidia-cuda-{nvcc,crt,nvrtc}==13.0.88 nvidia-{nvvm,nvjitlink}==13.0.88 \
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cublas==13.1.0.3 nvidia-cusparse==12.6.3.3
  toolkit=$(echo "$cache"/cuda-venv/lib/python3*/site-packages/nvidia/cu13)
  ln -sfn lib "$toolkit/lib64"
  ln -sf libnvrtc.so.13 "$toolkit/lib/libnvrtc.so"
  export CUDA_HOME=$toolkit
}

# Sets `cusparselt` to the folder of cuSPARSELt, which is no part of the Toolkit, from NVIDIA's wheel.
require_cusparselt() {
  require_venv "$cache/cusparselt-venv" nvidia-cusparselt-cu13==0.8.1
  cusparselt=$(echo "$cache"/cusparselt-venv/lib/python3*/site-packages/nvidia/cusparselt)
}

require_test_tools() {
  require_packages "${test_packages[@]}"
  # onnx holds the standard's node tests, and it, ONNX Runtime and LiteRT are the oracles.
  require_venv "$cache/test-venv" nanobind==3.1.0 numpy==2.4.6 ml_dtypes==0.7.0 onnx==1.22.0 onnxruntime==1.32.0 \
    ai-edge-litert==2.4.1 pillow==13.0.0 pytest==9.2.0 scipy==1.17.1
}

# configure_tests -DOPTION=VALUE...: sets `build` up with the tests and the Python package.
configure_tests() {
  require_test_tools
  configure build -Dtests=true -Db_ndebug=false -Dpython=true -Dinterpreter="$cache/test-venv/bin/python" "$@"
}

# configure_sanitized FOLDER SANITIZERS -DOPTION=VALUE...: sets a folder up with the C++ tests.
# Clang builds them in less than half of GCC's time.
configure_sanitized() {
  local folder=$1 sanitizers=$2 launcher flags='-gline-tables-only -fno-sanitize-recover=undefined'
  shift 2
  require_packages "${test_packages[@]}" clang-19 libclang-rt-19-dev lld-19 llvm-19
  require_toolkit
  launcher=$(command -v ccache || true)
  # A folder keeps the compiler that it was set up with.
  grep -qs 'clang++-19' "$folder/build.ninja" || rm -rf "$folder"
  CC="$launcher clang-19" CXX="$launcher clang++-19" CC_LD=lld CXX_LD=lld configure "$folder" -Dtests=true \
    -Db_sanitize="$sanitizers" -Db_lundef=false -Db_ndebug=false -Doptimization=1 -Dcpp_args="$flags" \
    -Dcuda=enabled -Dtoolkit="$toolkit" "$@"
}

# Sets `build-asan` up: the C++ tests and the fuzz targets, under AddressSanitizer and UBSan.
configure_asan() {
  require_cusparselt
  configure_sanitized build-asan address,undefined -Dfuzz=true -Dcusparselt="$cusparselt"
  export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
}

# build_quickly FOLDER TARGET...: ninja, with the standard library precompiled.
build_quickly() {
  local cached python
  cached=$(ccache --print-stats 2>/dev/null | sed -n 's/^files_in_cache\t//p' || true)
  # Past any version manager's wrapper, which would run for each file. ccache splits its prefix at spaces.
  python=$(python3 -c 'import sys; print("" if " " in sys.executable else sys.executable)')
  # In its depend mode ccache runs no preprocessor, which would read the standard library after all.
  PATH=$PWD/tools:$PATH PLAIT_COLD_CACHE=$((${cached:-0} < 100)) CCACHE_PREFIX="$python precompile.py" \
    CCACHE_DEPEND=1 ninja -C "$@"
}
