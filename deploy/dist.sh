#!/usr/bin/env bash
# Builds an archive for each target, and lists their checksums. `make dist` runs it.
# Usage: deploy/dist.sh FOLDER VERSION OS/ARCH...
set -euo pipefail

version=$2
if [[ ! $version =~ ^[A-Za-z0-9][A-Za-z0-9.+_-]*$ ]]; then
	echo "The version \"$version\" is not valid: want letters, digits and .+_- as in v1.2.3" >&2
	exit 2
fi
mkdir -p "$1"
dist=$(cd "$1" && pwd)
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

for target in "${@:3}"; do
	os=${target%/*} arch=${target#*/}
	name=postern_${version}_${os}_$arch
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.stamped=$version" -o "$stage/$name/" ./cmd/...
	cp -R LICENSE README.md docs "$stage/$name"
	if [[ $os == linux ]]; then
		cp deploy/systemd/postern@.service "$stage/$name"
	fi
	if [[ $os == windows ]]; then
		(cd "$stage" && zip -qr - "$name") >"$dist/$name.zip"
	else
		tar -C "$stage" --owner=0 --group=0 -czf "$dist/$name.tar.gz" "$name"
	fi
done

cd "$dist"
sha256sum "postern_${version}_"* | tee SHA256SUMS
