#!/usr/bin/env bash
# Builds loopfuse in each way that it ships, and has each binary stop a loop outside the checkout.
#
# usage: tests/packaging/check.sh [image|git|package|wheel]...   (default: all four)
#
# Each is a release build. They share CARGO_TARGET_DIR (default: target), so that dependencies are built once.
# loopfuse's own release build is removed from that folder.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
export CARGO_TARGET_DIR
scratch=$(mktemp -d)

# Cargo would take one copy's build for another's, and a missing file would go unnoticed.
forget_build() {
    cargo clean --quiet --release --package loopfuse --manifest-path "$root/Cargo.toml"
}
trap 'rm -rf "$scratch"; forget_build' EXIT

# Each build leaves out/bin/loopfuse in the current folder.

# Runs the Dockerfile's build stage on exactly the files that it copies. It needs rustup's llvm-tools.
build_image() {
    local instruction arguments paths
    while read -r -u 3 instruction arguments; do
        case $instruction in
        COPY)
            read -r -a paths <<<"$arguments"
            (cd "$root" && cp -r "${paths[@]:0:${#paths[@]}-1}" "$OLDPWD/${paths[-1]}")
            ;;
        RUN)
            # .dockerignore keeps this from the build.
            rm -rf config/compose
            sh -c "$arguments"
            ;;
        esac
    done 3< <(awk '/^FROM /{ stage = $NF } stage == "build"' "$root/Dockerfile")
}

# Installs what is committed. Cargo keeps a clone of the repository under its home.
build_git() {
    cargo install --locked --git "file://$root" --root out loopfuse
}

build_package() {
    cargo package --locked --allow-dirty --no-verify --manifest-path "$root/Cargo.toml" --target-dir packed
    mkdir unpacked
    tar --extract --strip-components=1 --directory unpacked --file packed/package/loopfuse-*.crate
    cargo install --locked --path unpacked --root out
}

# Installs the wheel as a user would, with no Rust on the path.
build_wheel() {
    python3 -m venv tools
    tools/bin/pip install --quiet 'maturin>=1.8,<2'
    tools/bin/maturin build --release --manifest-path "$root/Cargo.toml" --out wheels
    python3 -m venv out
    PATH=/usr/bin:/bin out/bin/pip install --quiet --no-index wheels/*.whl
}

(($# > 0)) || set -- image git package wheel
for way; do
    if [[ $(type -t "build_$way") != function ]]; then
        echo "unknown way to build: $way (expected image, git, package or wheel)" >&2
        exit 2
    fi
    echo "== $way"
    forget_build
    mkdir "$scratch/$way"
    (cd "$scratch/$way" && "build_$way")
    # The binary must need none of the files that it was built from.
    mv "$scratch/$way/out/bin/loopfuse" "$scratch/loopfuse"
    rm -rf "${scratch:?}/$way"
    LOOPFUSE_BIN=$scratch/loopfuse PYTHONPATH=$root/tests/clients:$root/tests/operations \
        python3 "$root/tests/packaging/stop_a_loop.py"
done
