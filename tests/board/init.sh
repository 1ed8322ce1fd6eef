#!/bin/busybox sh
# shellcheck shell=dash
# The Arm machine's first process; see on_board in scripts/board.sh. If it fails, the kernel panics
# and QEMU exits with no status written.
set -eu
/bin/busybox --install -s /bin
while read -r module; do insmod "/modules/$module"; done </modules/order
mkdir /exchange /layers
mount -t 9p -o trans=virtio exchange /exchange
mount -t tmpfs tmpfs /layers

# Mounts the host's folder with tag $1 at $2, under a layer of memory that takes the writes.
mount_folder() {
  local layer="/layers/$1"
  mkdir -p "$layer/host" "$layer/changes" "$layer/work" "$2"
  mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 "$1" "$layer/host"
  mount -t overlay -o "lowerdir=$layer/host,upperdir=$layer/changes,workdir=$layer/work" overlay "$2"
}

mount_folder root /system
cd /system
mkdir -p proc sys dev tmp output opt/busybox
mount -t 9p -o trans=virtio output output
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs devtmpfs dev
mount -t tmpfs tmpfs tmp
mkdir dev/shm dev/pts
mount -t tmpfs tmpfs dev/shm
mount -t devpts devpts dev/pts
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
index=0
while read -r folder; do
  # A link in the checkout may lead to a folder that the machine does not have.
  [ ! -L "/system$folder" ] || rm "/system$folder"
  mount_folder "folder$index" "/system$folder"
  index=$((index + 1))
done </exchange/folders

# What the packages' scripts would have set up.
chroot . /bin/busybox --install -s /opt/busybox
echo 'root:x:0:0::/root:/bin/bash' >etc/passwd
echo '127.0.0.1 localhost board' >etc/hosts
hostname board
ip link set lo up

stty -onlcr
status=0
env -i PATH=/usr/bin:/bin:/opt/busybox HOME=/root LANG=C.UTF-8 TERM=dumb \
  /bin/chroot . /bin/bash -euo pipefail -c "$(cat /exchange/commands)" <dev/null || status=$?
echo "$status" >/exchange/status
# The first waits for the console to drain, and the second hides the kernel's last words.
stty onlcr <&1
echo 0 >proc/sys/kernel/printk
poweroff -f
