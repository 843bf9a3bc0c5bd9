# shellcheck shell=bash
# What every suite shares. Other projects' code is downloaded to $cache, never to the checkout.

export here
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
scripts=$here/../../scripts
cache=${XDG_CACHE_HOME:-$HOME/.cache}/zabra-suites/$(basename "$0" -suite)
mkdir -p "$cache"

java=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData)

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# Installs these Debian packages if it can, and otherwise names those that are missing.
need() {
  local missing=() package
  for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  "$scripts/install-packages" "${missing[@]}"
}

jars() { printf '/usr/share/java/%s.jar\n' "$@" | paste -sd:; }

# The manifest of Debian's zookeeper.jar leaves out jars that the Netty transport needs.
apache_jars=$(jars zookeeper slf4j-simple netty-{codec,resolver,transport-native-unix-common})

# The server under test is `$ZK_SERVER_CMD zoo.cfg`, by default Apache ZooKeeper.
if [[ -z ${ZK_SERVER_CMD:-} ]]; then
  need libzookeeper-java default-jre-headless
  ZK_SERVER_CMD="${java[*]} -cp $apache_jars org.apache.zookeeper.server.quorum.QuorumPeerMain"
elif [[ ${ZK_SERVER_CMD%% *} == [!/]*/* ]]; then
  ZK_SERVER_CMD=$PWD/$ZK_SERVER_CMD
fi
export ZK_SERVER_CMD

need iproute2

# isolated SECONDS COMMAND...: only loopback is reachable, and no process outlives the command.
isolated() {
  local unshare=(unshare --net --uts --pid --fork --kill-child --mount-proc)
  ((EUID == 0)) || unshare+=(--map-root-user)
  timeout --foreground -s KILL "$1" "${unshare[@]}" \
    bash -c 'ip link set lo up && hostname localhost && "$@"; exit' - "${@:2}"
}

# in_scratch COMMAND...: runs it in a new directory, which is kept if it fails.
in_scratch() {
  local scratch
  scratch=$(mktemp -d "$cache/run.XXXXXX")
  (cd "$scratch" && "$@") || fail "failed; the logs are in $scratch"
  rm -rf "$scratch"
}
