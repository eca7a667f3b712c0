# shellcheck shell=bash
# The first command of a node's Job. The image may have no shell, so this is the host's bash, run
# by the host's loader. It moves into the host's root, with the pod's own root as descriptor 3.
# Arguments: LOADER LIBRARY_PATH SCRIPT ARGUMENT...
loader=$1 libraries=$2
shift 2
chroot=$(PATH=/host/usr/bin:/host/usr/sbin type -P chroot) || { echo "the host has no chroot" >&2; exit 1; }
exec -c "$loader" --library-path "$libraries" "$chroot" /host /bin/bash -c "$@" 3</ 2>&1
