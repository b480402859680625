name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  publish:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "__version__ = \"$version\"" extender/__init__.py
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - name: Publish the image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$REGISTRY/plimsoll:$VERSION" --push .
      - name: Publish the chart, pointing at that image
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          export IMAGE="$REGISTRY/plimsoll"
          export RUNBOOK="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/alerts.md"
          yq -i '.image.repository = strenv(IMAGE) | .prometheusRule.runbookUrl = strenv(RUNBOOK)' charts/plimsoll/values.yaml
          helm package charts/plimsoll
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm push "plimsoll-$VERSION.tgz" "oci://$REGISTRY/charts"
