#!/bin/sh
# layers.sh OWNER PREFIX...: writes the layers of the pods' images into the current folder. It runs
# in a node's image, which has Debian's programs. Each PREFIX is a conda-forge package of an engine.
set -eu
owner=$1
shift

begin() {
  layer=$(mktemp -d)
  chmod 755 "$layer"
  mkdir -p "$layer/etc" "$layer/usr/local/bin" "$layer/usr/local/lib"
  for folder in bin lib lib64 sbin; do
    mkdir -p "$layer/usr/$folder"
    ln -s "usr/$folder" "$layer/$folder"
  done
  echo 'root:x:0:0:root:/root:/bin/sh' >"$layer/etc/passwd"
  echo 'root:x:0:' >"$layer/etc/group"
}

# add_user NAME ID HOME
add_user() {
  echo "$1:x:$2:$2::$3:/sbin/nologin" >>"$layer/etc/passwd"
  echo "$1:x:$2:" >>"$layer/etc/group"
  install -d -o "$2" -g "$2" "$layer$3"
}

# add_program FILE PATH: with its libraries. An engine finds its own beside its folder.
add_program() {
  install -D "$1" "$layer$2"
  for library in $(ldd "$1" | grep -o '/[^ ]*'); do
    case $library in
    /lib*) install -D "$library" "$layer/usr$library" ;;
    *) install "$library" "$layer/usr/local/lib" ;;
    esac
  done
}

# add_entrypoint PROGRAM [USER]: options are meant for the program, which root runs as the user.
add_entrypoint() {
  cat >"$layer/usr/local/bin/docker-entrypoint.sh" <<EOF
#!/bin/sh
case \${1-} in -* | *.conf) set -- $1 "\$@" ;; esac
if [ "\$1 \$(id -u)" = "$1 0" ] && [ -n "${2-}" ]; then
  chown -R ${2-} .
  exec setpriv --reuid ${2-} --regid ${2-} --clear-groups "\$@"
fi
exec "\$@"
EOF
  chmod 755 "$layer/usr/local/bin/docker-entrypoint.sh"
}

finish() {
  tar -C "$layer" -cf "$1.tar" .
}

begin
add_program /usr/bin/busybox /usr/bin/busybox
add_program /usr/bin/getent /usr/bin/getent
add_program /usr/bin/setpriv /usr/bin/setpriv
for applet in $(busybox --list); do
  [ -e "$layer/usr/bin/$applet" ] || ln -s busybox "$layer/usr/bin/$applet"
done
install -d -m 1777 "$layer/tmp"
finish busybox

for prefix in "$@"; do
  package=${prefix##*/}
  engine=${package%%-*}
  begin
  add_user "$engine" 999 /data
  for program in "$prefix"/bin/redis-* "$prefix"/bin/valkey-*; do
    if [ -L "$program" ]; then
      cp -P "$program" "$layer/usr/local/bin"
    elif [ -e "$program" ]; then
      add_program "$program" "/usr/local/bin/${program##*/}"
    fi
  done
  add_entrypoint "$engine-server" "$engine"
  finish "$package"
done

begin
add_user haproxy 99 /var/lib/haproxy
add_program /usr/sbin/haproxy /usr/local/sbin/haproxy
add_entrypoint haproxy
finish haproxy

begin
add_program /usr/bin/prometheus-redis-exporter /redis_exporter
finish redis_exporter

for file in *.tar; do
  [ "$file" = node.tar ] || sha256sum <"$file" | cut -d ' ' -f 1 >"${file%.tar}.sha256"
done
chown "$owner" ./*
