# shellcheck shell=sh
# Time passes only in sleep, and there at once.

date() {
  if [ "$*" = +%s ]; then read -r clock_now <"$ROOT/clock" && echo "$clock_now"; else command date "$@"; fi
}

advance() {
  read -r clock_now <"$ROOT/clock"
  echo $((clock_now + $1)) >"$ROOT/clock"
}

# Longer than the scripts ask for, so that their loops need few turns.
sleep() {
  advance 3
}
