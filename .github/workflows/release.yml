# Builds the wheel and the binary for each platform, and attaches them to a draft release of the tag.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-15, platform: macos-aarch64 }
          - { runner: macos-15-intel, platform: macos-x86_64 }
          - { runner: windows-2025, platform: windows-x86_64 }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the tools
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install maturin pytest
      - name: Build
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          maturin build --release --out dist
          cargo build --locked --release --workspace --bin snowmelt
          binary=snowmelt
          if [[ $PLATFORM == windows-* ]]; then binary=snowmelt.exe; fi
          cp LICENSE target/release
          tar -czf "dist/snowmelt-$PLATFORM.tar.gz" -C target/release "$binary" LICENSE
      - name: Try both
        run: |
          pip install --no-index dist/*.whl
          pytest examples/pytest
          target/release/snowmelt run examples/pytest/pipeline.sql
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --generate-notes
