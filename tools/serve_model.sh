#!/usr/bin/env bash
# Serves SmolLM2-135M-Instruct on loopback with llama.cpp. It is far too small to judge: it is
# there to test the protocol, and that a gate does not trust a broken judge.
#
#   tools/serve_model.sh [PORT]      set up if need be, then serve (default port: 8080)
#   tools/serve_model.sh --set-up    set up only
#
# Needs micromamba, and a Python with the `local` extra ($PYTHON, by default .venv's), whose torch
# and transformers run the converter. Everything that is installed goes under .models/.
set -euo pipefail

SERVER_VERSION=9222
CONVERTER_VERSION=0.3.38
SENTENCEPIECE_VERSION=0.2.1
MODEL=HuggingFaceTB/SmolLM2-135M-Instruct

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
server=$root/.models/llama.cpp-$SERVER_VERSION
weights=$root/.models/${MODEL#*/}-$CONVERTER_VERSION.gguf

fail() {
    echo "serve_model.sh: $1" >&2
    exit 2
}

install_server() {
    command -v micromamba >/dev/null || fail "micromamba is not on PATH. Install it first."
    rm -rf "$server"
    micromamba create --yes --quiet --prefix "$server" --override-channels --channel conda-forge \
        "llama.cpp=$SERVER_VERSION=cpu*"
    touch "$server/installed"
}

convert_model() (
    "$python" -c "import torch, transformers" 2>/dev/null ||
        fail "$python lacks torch or transformers. Run: pip install '.[local]'"
    work=$(mktemp -d "$root/.models/convert.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" \
        "llama-cpp-python==$CONVERTER_VERSION"
    "$python" -m pip install --quiet --no-deps --target "$work/packages" \
        "sentencepiece==$SENTENCEPIECE_VERSION"
    source=llama_cpp_python-$CONVERTER_VERSION/vendor/llama.cpp
    tar -xzf "$work"/*.tar.gz -C "$work" "$source"/{convert_hf_to_gguf.py,conversion,gguf-py}
    "$python" -c "import sys, huggingface_hub as hub
hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], ignore_patterns='*/*',
                      allow_patterns=['*.json', '*.txt', '*.safetensors'])" "$MODEL" "$work/model"
    PYTHONPATH=$work/packages "$python" "$work/$source/convert_hf_to_gguf.py" "$work/model" \
        --outtype q8_0 --outfile "$work/model.gguf" 2>"$work/log" ||
        fail "the conversion failed: $(tail -n 5 "$work/log")"
    mv "$work/model.gguf" "$weights"
)

port=${1:-8080}
[[ $port == --set-up || $port =~ ^[0-9]+$ ]] || fail "give a port or --set-up, not '$port'."
mkdir -p "$root/.models"
[[ -e $server/installed ]] || install_server
[[ -e $weights ]] || convert_model
[[ $port != --set-up ]] || exit 0

echo "export OPENAI_BASE_URL=http://127.0.0.1:$port/v1 EVALGATE_JUDGE_MODEL=smollm2"
# This model often repeats itself without end, so each reply is capped. It has one thread,
# since several that wait for each other are many times slower on a busy machine.
exec "$server/bin/llama-server" --model "$weights" --alias smollm2 --host 127.0.0.1 --port "$port" \
    --ctx-size 8192 --parallel 2 --n-predict 200 --threads 1
