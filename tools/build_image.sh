#!/usr/bin/env bash
# Build the image with buildah and run it, with no container engine and no image registry.
# Needs root, and Debian's packages buildah, debootstrap and curl. BASE names a base image to use
# in place of one made here.
set -euo pipefail
cd "$(dirname "$0")/.."
export STORAGE_DRIVER=${STORAGE_DRIVER:-vfs} BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}
image=${IMAGE:-localhost/plimsoll}
base=${BASE:-localhost/plimsoll-base}

for program in buildah debootstrap curl; do
  command -v $program >/dev/null || { echo "make image needs root and $program. Or run: docker build ." >&2; exit 1; }
done

if [ -z "${BASE:-}" ] && ! buildah images "$base" >/dev/null 2>&1; then
  echo "Making a base image with debootstrap"
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  debootstrap --variant=minbase bookworm "$root" >/dev/null
  rm -rf "$root"/var/cache/apt/* "$root"/usr/share/{doc,man,locale}
  buildah commit --quiet --rm "$container" "$base"
fi

options=(--build-arg "BASE=$base")
[ -z "${PIP_INDEX_URL:-}" ] || options+=(--build-arg "PIP_INDEX_URL=$PIP_INDEX_URL")
[ -z "${PIP_CERT:-}" ] || options+=(--volume "$PIP_CERT:/run/pip-ca.crt:ro" --build-arg PIP_CERT=/run/pip-ca.crt)
buildah build "${options[@]}" --tag "$image" .

echo "Running $image"
container=$(buildah from --pull=false "$image")
trap 'buildah rm "$container" >/dev/null' EXIT
# Its user owns nothing in the image, so it can write only to /tmp, as under a read-only root.
buildah run "$container" -- sh -ec '
  test "$(id -u)" != 0
  test -z "$(find / -xdev -writable ! -type l ! -path "/tmp" ! -path "/dev*" ! -path "/var/tmp" ! -path "/run/lock" 2>/dev/null)"
  for tool in pip pip3 gcc cc make; do if command -v $tool; then exit 1; fi; done'
buildah run "$container" -- python - <tools/check_bytecode.py
# Serving a snapshot, as below, never loads the kubernetes package, which any real cluster needs.
buildah run "$container" -- python -c 'import extender.clients.api_server.access.connection'
port=${PORT:-18888}
buildah run --volume "$PWD/examples:/examples:ro" "$container" -- \
  timeout --preserve-status 15 plimsoll serve --snapshot /examples/cluster.yaml --listen "127.0.0.1:$port" &
curl --silent --fail --retry 10 --retry-connrefused --retry-delay 1 --data-binary @examples/request.json \
  "http://127.0.0.1:$port/select" | grep '"NodeNames":\["large"\]'
wait $!
echo "$image is built, and answers"
