name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - name: Check that Cargo.toml and the changelog match the tag
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml && grep -Fx "## ${GITHUB_REF_NAME#v}" CHANGELOG.md
      - name: Install the toolchain
        run: |
          sudo apt-get update
          sudo apt-get install -y libc6-arm64-cross libgcc-s1-arm64-cross python3-venv qemu-user rpm
          rustup toolchain install --profile minimal --target aarch64-unknown-linux-gnu "$RUSTUP_TOOLCHAIN"
      - run: cargo test --locked
      - run: packaging/build
      - run: sudo packaging/check
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v title="## ${GITHUB_REF_NAME#v}" '/^## / { is_selected = $0 == title; next } is_selected' CHANGELOG.md > notes.md
          gh release create "$GITHUB_REF_NAME" --notes-file notes.md dist/*
