# Publishes the images and the packages of a tag. The repository variable REGISTRY says where images go,
# such as registry.example.com/team, and the secrets REGISTRY_USER and REGISTRY_PASSWORD open it.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    # Named, it brings pipefail.
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make image
      - run: dist/nfd-operator --version
      - run: mv dist/nfd-operator dist/nfd-operator-linux-${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  publish:
    needs: [test, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Push the images, and pin the packages to their digests
        run: |
          pinned() {
            local digest
            digest=$(skopeo inspect --raw "docker://$1" | sha256sum) && echo "$1@sha256:${digest%% *}"
          }
          operator="$REGISTRY/nfd-operator:$GITHUB_REF_NAME"
          bundle="$REGISTRY/nfd-operator-bundle:$GITHUB_REF_NAME"

          for arch in amd64 arm64; do
            skopeo copy "oci-archive:dist/nfd-operator-$arch.tar" "docker://$operator-$arch"
          done
          docker buildx imagetools create --tag "$operator" "$operator-amd64" "$operator-arm64"
          OPERATOR_IMAGE=$(pinned "$operator")
          NFD_IMAGE=$(pinned "$(yq .nfdImage config/chart/values.yaml)")
          export OPERATOR_IMAGE NFD_IMAGE
          make generate

          docker build --push --file bundle/bundle.Dockerfile --tag "$bundle" bundle
          BUNDLE_IMAGE=$(pinned "$bundle")
          export BUNDLE_IMAGE
          make generate
      - name: Publish the packages
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package config/chart --destination dist
          tar -czf dist/bundle.tar.gz bundle
          cp config/install.yaml dist/
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
