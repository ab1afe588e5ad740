# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What build-deb and build-rpm share. After it, $tree is a copy of the source in the temporary folder $work.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022

source=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
if (($# > 1)) || [[ ${1-} == -* ]]; then
    echo "usage: $0 [OUTDIR]" >&2
    exit 2
fi
out=$(realpath -m "${1:-$source/build-packages}")
"$source/tools/packages" "${0##*/build-}"

# Root may be building a user's checkout.
checkout() {
    git -c safe.directory="$source" -C "$source" "$@"
}

version=$(sed -n "s/^project(.* version: '\([^']*\)'.*/\1/p" "$source/meson.build")
maintainer=$(sed -n 's/^Maintainer: //p' "$source/packaging/debian/control")
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(checkout log -1 --format=%ct)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/sandboxd-$version
mkdir -p "$tree" "$out"
# A tracked file may have been deleted since the last commit.
checkout ls-files -z --cached --others --exclude-standard |
    tar -c -C "$source" --null --ignore-failed-read --mode=go=u-w -T - | tar -x -C "$tree" --no-same-owner
