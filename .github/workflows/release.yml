# A tag such as v0.2.0 publishes binaries, wheels and the image. A run by hand builds them and publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, tuning: --pgo --interpreter python3.11 }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, tuning: --pgo --interpreter python3.11 }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          rustup-components: llvm-tools
          before-script-linux: dnf install --assumeyes openssl
          args: --release --out wheels ${{ matrix.tuning }}
      - name: Pack the wheel's binary by itself
        env:
          TARGET: ${{ matrix.target }}
        run: |
          unzip -j wheels/*.whl '*/scripts/loopfuse'
          mkdir archives
          tar -czf "archives/loopfuse-$TARGET.tar.gz" loopfuse LICENSE
      - name: Have it stop a loop
        if: matrix.target != 'x86_64-apple-darwin'
        run: LOOPFUSE_BIN=$PWD/loopfuse PYTHONPATH=tests/clients:tests/operations python3 tests/packaging/stop_a_loop.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            wheels
            archives

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    # PyPI must know this workflow and environment as a trusted publisher.
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - name: Publish the binaries
        working-directory: archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *

  image:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag loopfuse .
      - run: docker run --rm loopfuse --version
      - name: Publish the image
        if: github.ref_type == 'tag'
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for tag in "${GITHUB_REF_NAME#v}" latest; do
            docker tag loopfuse "ghcr.io/${GITHUB_REPOSITORY,,}:$tag"
            docker push "ghcr.io/${GITHUB_REPOSITORY,,}:$tag"
          done
