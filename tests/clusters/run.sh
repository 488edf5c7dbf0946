#!/bin/bash
# usage: tests/clusters/run.sh [PYTEST_ARGUMENT...]
# Runs the tests of this folder in namespaces of their own, which keep the engines' traffic on this machine and end every
# process afterwards. It needs root, on Debian or Ubuntu, and installs packages there.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ $$ != 1 ]]; then
  packages=(iproute2 munge nftables openssh-client openssh-server slurm-client slurmctld slurmd)
  [[ $* != *"-k rdma"* ]] || packages=(busybox-static cpio iproute2 kmod qemu-system-x86)
  if ! dpkg --status "${packages[@]}" &>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
  fi
  ENGINES=$(tools/provision.sh clusters) SPARK3=$(tools/provision.sh spark3) JAVA_HOME=$(tools/provision.sh jvm)/lib/jvm
  export ENGINES SPARK3 JAVA_HOME
  # What only one module needs is fetched only for it.
  chosen=$(PYTHONPATH=$PWD/python "$ENGINES/bin/python" -m pytest tests/clusters --collect-only --quiet "$@" || true)
  for jars in hadoop kafka lake_writers; do
    [[ $jars == hadoop || $chosen == *test_$jars.py* ]] || continue
    [[ -d build/$jars ]] || tools/maven.sh -f tests/clusters/$jars/pom.xml dependency:copy-dependencies
  done
  [[ $chosen != *test_a_device_bundle* ]] || make --silent device-plugins
  if [[ $chosen == *test_clouds.py* ]]; then
    EMULATORS=$(tools/provision.sh emulators)
    export EMULATORS
    if [[ ! -x build/clouds/fake-gcs-server ]]; then
      PATH=$EMULATORS/bin:$PATH npm install --silent --prefix build/clouds azurite@3.37.0
      PATH=$EMULATORS/bin:$PATH GOBIN=$PWD/build/clouds go install github.com/fsouza/fake-gcs-server@v1.56.1
    fi
  fi
  if [[ $* == *"-k rdma"* && ! -d build/kernel ]]; then
    image=$(apt-cache depends "linux-image-$(dpkg --print-architecture)" | awk '/Depends/ { print $2; exit }')
    (cd build && apt-get download -qq "$image" && dpkg --extract "$image"_*.deb kernel && rm "$image"_*.deb)
  fi
  exec unshare --net --uts --pid --fork --mount-proc --kill-child tests/clusters/run.sh "$@"
fi

hostname head
ip link set lo up
ip link add lan type bridge
ip address add 10.77.0.1/24 dev lan
ip link set lan up
mount -t tmpfs none /run
printf '127.0.0.1 localhost\n10.77.0.1 head\n' >/run/hosts
mount --bind /run/hosts /etc/hosts

export PATH=$ENGINES/bin:$JAVA_HOME/bin:/usr/sbin:/usr/bin:/sbin:/bin AWS_EC2_METADATA_DISABLED=true
export PYTHONPATH=$PWD/python BIVY_RUNTIME=$PWD/build
# This shell stays, as the first process, to reap orphans.
python -m pytest tests/clusters --durations=10 "$@"
exit
