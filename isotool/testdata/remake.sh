#!/bin/bash
# Remakes the images in this directory with xorriso, so that `make test` needs none.
# tree.tar.gz holds what was mastered: the truth that the tests compare with.
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export SOURCE_DATE_EPOCH=1767225600 TZ=UTC LC_ALL=C.UTF-8
umask 022

put() { mkdir -p "$(dirname "$1")" && echo "content of $1" >"$1"; }
repeat() { printf "$1%.0s" $(seq "$2"); }

mkdir "$work/tree" && cd "$work/tree"
# plain/ holds what Joliet can express too.
put plain/MixedCase.Name.txt
put plain/images/rke2-images.linux-amd64-v1.33.3-rke2r1.tar.zst
put plain/images/rke2-images.linux-amd64-v1.33.4-rke2r1.tar.zst
put "plain/größe 日本.txt"
for i in $(seq 60); do put "plain/many/v1.7.$i.txt"; done
: >plain/empty
mkdir plain/empty-directory
awk 'BEGIN { for (i = 0; i < 60000; i++) printf "%-31d\n", i / 64 }' >plain/large
put "long/$(repeat n 140)"
put "long/$(repeat m 255)"
put deep/1/2/3/4/5/6/7/8/9/10/bottom
put modes/secret && chmod 600 modes/secret
put modes/program && chmod 755 modes/program
mkdir links
ln -s ../plain/MixedCase.Name.txt links/file
ln -s ./../plain/images links/directory
ln -s file links/chain
ln -s "../long/$(repeat m 255)" links/long
mkdir odd
ln -s /etc/passwd odd/absolute
ln -s ../../outside odd/escaping
ln -s loop odd/loop
ln -s nowhere odd/dangling
mkfifo odd/pipe
find . -exec touch -h -d @1700000000 {} +
tar --sort=name --owner=0 --group=0 --numeric-owner -c . | gzip -9n >"$out/tree.tar.gz"

master() {
	local name=$1
	shift
	xorriso -report_about SORRY -outdev "$work/$name.iso" -volid COS_LIVE -padding 0 "$@" 2>"$work/log" || { cat "$work/log"; exit 1; }
	gzip -9n <"$work/$name.iso" >"$out/$name.iso.gz"
}
head -c 6144 /dev/zero >"$work/efi.img"
master harvester -joliet on -compliance joliet_long_paths -map . / -append_partition 2 0xef "$work/efi.img" -boot_image any partition_offset=16
master relocated -compliance deep_paths_off:new_rr -rr_reloc_dir moved -map . /
TZ=America/Los_Angeles master joliet -rockridge off -joliet on -compliance always_gmt_off -map plain /plain
master nameless -rockridge off -map modes /modes
master zisofs -map plain/large /large -set_filter_r --zisofs /large --
master small -joliet on -map links /links -map long /long -map plain/images /plain/images -map plain/MixedCase.Name.txt /plain/MixedCase.Name.txt
