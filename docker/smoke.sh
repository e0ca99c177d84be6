#!/usr/bin/env bash
# smoke.sh IMAGE [cpu|cuda]: starts an image, uploads a model, and checks its answer and its device.
set -euo pipefail
image=${1:?usage: smoke.sh IMAGE [cpu|cuda]}
device=${2:-cpu}

expect() {
    [[ $3 == *"$2"* ]] || { echo "FAILED: $1: expected $2, got $3" >&2 && exit 1; }
    echo "ok: $1"
}

gpus=()
[[ $device == cpu ]] || gpus=(--gpus all)
container=$(docker run --detach --publish 127.0.0.1::80 "${gpus[@]}" "$image")
trap '(($? == 0)) || docker logs "$container"; docker rm --force --volumes "$container" >/dev/null' EXIT
inside() { docker exec "$container" "$@"; }

for _ in {1..120}; do
    inside entrypoint.sh health &>/dev/null && break
    sleep 1
done
expect "it is ready" '"ready":true' "$(inside entrypoint.sh health)"
expect "it is not root" false "$([[ $(inside id -u) == 0 ]] && echo true || echo false)"
expect "it has the locale" en_US.utf8 "$(inside locale -a)"

url=http://$(docker port "$container" 80)
key=$(inside ortsite key smoke --scope manage)
api() { curl --silent --show-error --header "Authorization: Bearer $key" "$url$1" "${@:2}"; }
expect "it needs a key" unauthorized_error "$(curl --silent "$url/api/sessions")"

write_model='import pathlib, sys, tempfile
from ortsite.commands.example import write_example
sys.stdout.buffer.write(write_example(pathlib.Path(tempfile.mkdtemp())).read_bytes())'
uploaded=$(inside python -c "$write_model" | api "/api/models/smoke/versions/1?preset=$device" -T -)
expect "it loads a model" '"served":true' "$uploaded"
expect "it answers" '{"sum_and_mean":[[10.0,2.5]]}' "$(api /api/sessions/smoke/1 -d '{"x": [[1, 2, 3, 4]]}')"
expect "it runs on $device" "\"device\":\"$device" "$(api /api/sessions/smoke/1)"
