name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          # musl, so that the binary also runs in Terraform's Alpine images, and needs no library in ours.
          - { platform: linux_amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux_arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin_amd64, runner: macos-15, target: x86_64-apple-darwin }
          - { platform: darwin_arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: windows_amd64, runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          targets: ${{ matrix.target }}
      - uses: ilammy/setup-nasm@v1
        if: runner.os == 'Windows'
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - run: cargo build --release --locked --package terraform-provider-rediskube --target ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/terraform-provider-rediskube${{ matrix.suffix }}
          if-no-files-found: error

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: actions/download-artifact@v4
        with:
          path: builds
      - name: Package
        run: |
          builds=()
          for binary in builds/*/*; do
            builds+=("$(basename "$(dirname "$binary")")=$binary")
          done
          cargo xtask dist "${builds[@]}"
      - name: Check that the tag is the version
        run: test -f "target/dist/terraform-provider-rediskube_${GITHUB_REF_NAME#v}_SHA256SUMS"
      - name: Sign the checksums, as registries require
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: .ci/sign target/dist/*_SHA256SUMS
      - name: Publish the image and the Crossplane package
        env:
          TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          printf '%s' "$TOKEN" | skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io
          # The name of an image has no capitals.
          skopeo copy --all --preserve-digests --retry-times 3 \
            "oci-archive:target/dist/rediskube_${version}_oci.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          skopeo copy --all --preserve-digests --retry-times 3 \
            "oci-archive:target/dist/rediskube_${version}.xpkg" "docker://ghcr.io/${GITHUB_REPOSITORY,,}-crossplane:$version"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes target/dist/terraform-provider-* target/dist/*_oci.tar target/dist/*.xpkg
