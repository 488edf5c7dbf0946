# Runs on a node: finds or fetches the bundle, unpacks it, and becomes `bivy "$@"`, which then removes it.
# The launcher puts above this the bundle's $sum, which may be empty, its $machine, the $places to look, one a line, the
# $room that it takes, and the job's $device, which is empty for the CPU.
# shellcheck shell=sh disable=SC2154,SC3013,SC3067
# Status 3 has the engine try another node. Status 2 is for what the user must change.
fail() {
  echo "bivy: on $(uname -n), $1" >&2
  exit "${2-3}"
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --location --connect-timeout 3 --speed-limit 1 --speed-time 60 "$1"
  elif command -v wget >/dev/null; then
    wget -q -t 1 -T 20 -O - "$1"
  else
    # shellcheck disable=SC2016
    timeout 3600 bash -c 'url=${0#http://}; place=${url%%/*}; host=$place; port=80
      [[ $place == *:*[0-9] ]] && host=${place%:*} port=${place##*:}
      exec 3<>"/dev/tcp/${host//[][]/}/$port" || exit
      printf "GET /%s HTTP/1.0\r\nHost: %s\r\n\r\n" "${url#*/}" "$place" >&3
      read -r -t 60 _ status _ <&3 && [[ $status == 200 ]] || exit
      while read -r line && [ ${#line} -gt 1 ]; do :; done <&3
      exec cat <&3' "$1" 2>/dev/null
  fi
}

fetch() {
  case $1 in
    # A bundle with a sum is on the coordinator, to which a proxy may have no route.
    http://* | https://*) (: >"$home/downloaded" && if [ -n "$sum" ]; then unset http_proxy all_proxy ALL_PROXY; fi && download "$1") ;;
    *) cat "$1" 2>/dev/null ;;
  esac >"$home/bundle" </dev/null || return
  [ -z "$sum" ] || [ "$(sha256sum <"$home/bundle")" = "$sum  -" ]
}

fetch_from_any() {
  printf '%s\n' "${BIVY_ARCHIVE-}" "$places" | (
    while read -r place; do fetch "$place" && exit; done
    exit 1
  )
}

# A trap runs at once only while the shell is in `wait`, so whatever takes long runs in the background.
await() {
  child=$!
  wait $child
  set -- $?
  child=
  return "$1"
}

unpack() {
  { fetch_from_any || { sleep 1 && fetch_from_any; } || { sleep 2 && fetch_from_any; }; } &
  if ! await; then
    [ -z "$sum" ] || fail "Bivy's bundle could not be fetched. Check that nodes can reach the coordinator and have $room free in $parent, or set cluster.bundle."
    case $places in
      https://*) command -v curl >/dev/null || command -v wget >/dev/null ||
        fail "cluster.bundle needs curl or wget, and there is neither. Use an image that has one, or an http:// URL." 2 ;;
    esac
    case $places in http://* | https://*) status=3 ;; *) status=2 ;; esac
    fail "cluster.bundle could not be fetched. Check it, and that nodes can reach it." $status
  fi
  gzip -dc "$home/bundle" | tar -xof - -C "$home" &
  await || fail "Bivy's bundle could not be unpacked in $home. Free $room there."
  # Other nodes probably need it too. See launch/mirror.h.
  if [ -n "${BIVY_MIRROR_PORTS+set}" ] && [ -e "$home/downloaded" ]; then
    exec 9<"$home/bundle"
    export BIVY_MIRROR_FD=9
  fi
  rm "$home/bundle"
}

# A device's files are large, and stay while the worker runs. So one worker of a node unpacks them, and the others make
# hard links to its files. Each removes only its own folder, and the last to do so frees the disk.
borrow() {
  for other in "$parent"/bivy-??????; do
    # A folder that is being removed loses its key first.
    (cd "$other" && [ -O . ] && [ "$(cat key)" = "$key" ] && cp -al bivy "$home" && [ -e key ]) 2>/dev/null && return
    rm -rf "$home/bivy"
  done
  return 1
}

# Whoever makes the file $turn unpacks, and touches it meanwhile. If that goes wrong, a second copy is the only harm.
borrow_or_unpack() {
  silent=0
  until borrow && return; ln "$home/trial" "$turn" 2>/dev/null; do
    : >"$home/looked"
    sleep 1
    if [ -O "$turn" ] && [ "$turn" -nt "$home/looked" ]; then silent=0; else silent=$((silent + 1)); fi
    [ $silent -lt 15 ] || rm "$turn" 2>/dev/null || break
  done
  borrow || unpack
}

has_turn() { [ "$turn" -ef "$home/trial" ]; }

tidy() {
  [ -d "$home" ] || return 0
  if has_turn; then rm -f "$turn"; fi
  rm -f "$home/key"
  rm -rf "$home"
}

# An engine may kill this script and its children outright, or die and leave them running. So an orphan watches over
# them, and ends with the folder.
watch() {
  starter=/proc/$PPID
  [ -d "$starter" ] || starter=/
  (
    trap '' HUP TERM
    while [ -d "$home" ] && sleep 1; do
      if has_turn; then touch -c "$turn"; fi
      [ -d "$starter" ] || kill $$
      kill -0 $$ || tidy
    done
  ) </dev/null >/dev/null 2>&1 &
}

home='' child='' key=''
# With no sum, only the workers of one job are known to have the same bundle.
[ -z "$device" ] || key=$(echo "$(id -u) ${sum:-$places $*}" | sha256sum)
key=${key%% *}
trap tidy EXIT
trap 'kill $child 2>/dev/null; exit 143' TERM HUP INT
for parent in "${BIVY_TMPDIR-}" "${TMPDIR-}" /tmp /var/tmp "$PWD" "${HOME-}" /dev/shm; do
  case $parent in '') continue ;; /*) ;; *) parent=$PWD/$parent ;; esac
  home=$(mktemp -d "$parent/bivy-XXXXXX" 2>/dev/null) || continue
  turn=$parent/bivy-turn-$key
  (watch)
  echo 'exit 0' >"$home/trial" && chmod +x "$home/trial" && "$home/trial" 2>/dev/null && break
  tidy
done
[ -d "$home" ] || fail "no folder lets programs be written and run. Set BIVY_TMPDIR there to one that does."

if [ -z "$device" ]; then
  unpack
else
  borrow_or_unpack
  echo "$key" >"$home/key"
  if has_turn; then rm -f "$turn"; fi
fi
[ -z "$sum" ] || [ "$(uname -m)" = "$machine" ] || fail "the CPU is $(uname -m), and Bivy's bundle is for $machine. Submit from such a host."
export BIVY_UNPACKED="$home"
exec "$home/bivy/bin/bivy" "$@"
