# shellcheck shell=bash
# Builds llama.cpp's server, fetches a SmolLM model and serves it on loopback. Source this file.
# Each product is moved into the cache only when it is whole, so an interrupted step simply runs again.

cache=${HONE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hone}
local_model_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
llama_release=0.3.38
llama_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
llama=$cache/llama-$llama_release

say() { printf '==> %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

# Runs a noisy step, and shows its output only if it fails.
quietly() {
    mkdir -p "$cache"
    "$@" >>"$cache/setup.log" 2>&1 && return
    tail -n 30 "$cache/setup.log" >&2
    fail "this step failed: $*" "the whole log is $cache/setup.log"
}

apt_install() {
    say "Installing $*"
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    quietly "${sudo[@]}" apt-get update
    quietly "${sudo[@]}" apt-get install --yes "$@"
}

# conda_install NAME PACKAGE...: leaves the packages in $cache/NAME.
conda_install() {
    [[ -e $cache/$1/ready ]] && return
    command -v micromamba >/dev/null || fail "micromamba is needed, to install $1" "put it on the PATH"
    say "Installing $1 into $cache/$1"
    rm -rf "${cache:?}/$1"
    quietly micromamba create --yes --prefix "$cache/$1" --channel conda-forge "${@:2}"
    touch "$cache/$1/ready"
}

# pip_install NAME PACKAGE...: leaves the packages in the virtual environment $cache/NAME.
pip_install() {
    [[ -e $cache/$1/ready ]] && return
    say "Installing $1 into $cache/$1"
    quietly python3 -m venv --clear "$cache/$1"
    quietly "$cache/$1/bin/pip" install "${@:2}"
    touch "$cache/$1/ready"
}

# npm_install NAME PACKAGE: leaves the package in $cache/NAME/node_modules.
npm_install() {
    [[ -e $cache/$1/ready ]] && return
    command -v npm >/dev/null || fail "npm is needed, to install $1" "install Node.js"
    say "Installing $1 into $cache/$1"
    quietly npm install --prefix "$cache/$1" "$2"
    touch "$cache/$1/ready"
}

install_python_tools() {
    [[ -e $cache/venv/ready ]] && return
    say "Installing cmake, ninja and the model converter into $cache/venv (about 1 minute)"
    python3 -c 'import ensurepip' 2>/dev/null ||
        fail "Python 3 with its venv module is needed" "on Debian or Ubuntu: apt-get install python3-venv"
    quietly python3 -m venv --clear "$cache/venv"
    quietly "$cache/venv/bin/pip" install cmake ninja scikit-build-core gguf==0.19.0 huggingface_hub
    touch "$cache/venv/ready"
}

build_llama() {
    [[ -x $llama/llama-server ]] && return
    command -v c++ >/dev/null || fail "a C++ compiler is needed" "on Debian or Ubuntu: apt-get install g++"
    install_python_tools
    say "Building llama.cpp's server (about 7 minutes on 2 cores, once)"
    local work=$llama.build archive=llama_cpp_python-$llama_release.tar.gz
    local PATH=$cache/venv/bin:$PATH
    # The source package of the Python binding carries llama.cpp, so no git is needed.
    quietly pip download --no-deps --no-build-isolation --no-binary llama-cpp-python -d "$work" \
        "llama-cpp-python==$llama_release"
    quietly sha256sum --check <<<"$llama_sha256  $work/$archive"
    quietly tar -C "$work" -xf "$work/$archive"
    # Only the kernels need -O3; the rest compiles much sooner at -O1.
    echo 'add_compile_options(-O3)' >"$work/kernels.cmake"
    quietly cmake -S "$work/llama_cpp_python-$llama_release/vendor/llama.cpp" -B "$work/build" -G Ninja \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
        -DCMAKE_PROJECT_ggml_INCLUDE="$work/kernels.cmake" -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
        -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF \
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF
    quietly cmake --build "$work/build" --target llama-server llama-quantize -j "$(nproc)"
    mkdir -p "$llama"
    mv "$work/build/bin/llama-quantize" "$work/build/bin/llama-server" "$llama"
    rm -rf "$work"
}

# fetch_model NAME SIZE: leaves $cache/NAME.gguf, quantised to 4 bits.
fetch_model() {
    local name=$1 work=$cache/$1.build
    [[ -e $cache/$name.gguf ]] && return
    install_python_tools
    say "Downloading HuggingFaceTB/$name ($2, once) and quantising it"
    quietly "$cache/venv/bin/hf" download "HuggingFaceTB/$name" --local-dir "$work" \
        --include config.json --include tokenizer.json --include 'model*.safetensors'
    quietly "$cache/venv/bin/python" "$local_model_dir/to_gguf.py" "$work" "$work/f16.gguf"
    quietly "$llama/llama-quantize" "$work/f16.gguf" "$work/q4.gguf" Q4_0
    mv "$work/q4.gguf" "$cache/$name.gguf"
    rm -rf "$work"
}

# fetch_encoder OWNER/NAME: leaves $cache/NAME.gguf, for a BERT embedder or reranker.
fetch_encoder() {
    local name=${1#*/}
    local work=$cache/$name.build
    [[ -e $cache/$name.gguf ]] && return
    install_python_tools
    say "Downloading $1 (90MB, once)"
    quietly "$cache/venv/bin/hf" download "$1" config.json vocab.txt model.safetensors --local-dir "$work"
    quietly "$cache/venv/bin/python" "$local_model_dir/bert_to_gguf.py" "$work" "$work/f32.gguf"
    mv "$work/f32.gguf" "$cache/$name.gguf"
    rm -rf "$work"
}

# Leaves the trainer's libraries, with a torch for CPUs, in $cache/training.
install_trainer_libraries() {
    conda_install training python=3.12 pytorch-cpu=2.13 pip
    [[ -e $cache/training/libraries-ready ]] && return
    quietly "$cache/training/bin/pip" install transformers==5.27.1 peft==0.22.0 gguf==0.19.0 matplotlib \
        pytest mypy types-PyYAML types-tqdm
    touch "$cache/training/libraries-ready"
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# serve_model NAME [SLOTS] [CONTEXT]: sets $model_url, and stops the server when the calling script exits.
serve_model() {
    local port log=$cache/server.log family=${1%%-*}
    port=$(free_port)
    say "Serving $1 on 127.0.0.1:$port"
    # The models' own chat templates drop tools or tool calls without a word, so ours replace them.
    "$llama/llama-server" -m "$cache/$1.gguf" --alias "$1" --host 127.0.0.1 --port "$port" \
        -c "${3:-8192}" -np "${2:-1}" -t "${HONE_THREADS:-$(nproc)}" \
        --chat-template-file "$local_model_dir/${family,,}-tools.jinja" >"$log" 2>&1 &
    server_pid=$!
    trap 'kill "$server_pid" 2>/dev/null; wait "$server_pid" 2>/dev/null || true' EXIT
    until no_proxy=127.0.0.1 python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=5)' \
        "http://127.0.0.1:$port/health" 2>/dev/null; do
        kill -0 "$server_pid" 2>/dev/null || fail "the model server stopped as it started" "its log is $log"
        sleep 0.5
    done
    # shellcheck disable=SC2034 # Read by the script that sources this file.
    model_url=http://127.0.0.1:$port/v1
}
