#!/bin/sh
# Unpack Debian's builds of SingleCellExperiment and DelayedArray into an R library, without root.
# conda-forge has no Bioconductor packages. Their CRAN dependencies come from the environment:
# Matrix, matrixStats and RCurl.
#
#   scripts/bioconductor_library.sh FOLDER && export R_LIBS_SITE=FOLDER
set -eu

[ $# -eq 1 ] || { echo "Usage: $0 FOLDER" >&2; exit 2; }
mkdir -p "$1"
library=$(cd "$1" && pwd)
[ -f "$library/.complete" ] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Package lists of its own, since the system's may be absent, stale or not ours to write.
mkdir -p lists/partial cache
set -- -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)"
apt-get "$@" -qq update
apt-cache "$@" depends --recurse --no-recommends --no-suggests --no-conflicts --no-breaks \
    --no-replaces --no-enhances r-bioc-singlecellexperiment |
    grep '^r-bioc-' | sort -u | xargs apt-get "$@" -qq download

for package in *.deb; do dpkg -x "$package" root; done
cp -R root/usr/lib/R/site-library/. "$library"
touch "$library/.complete"
