#!/bin/sh
# The images' entry point: serves with onnxruntime-server's ports and folders, or runs a command.
# Its defaults are flags, so that a later flag or a variable overrides them.
set -eu

case "${1:-}" in
health)
    url=$(cat "$ONNX_SERVER_DATA_DIR/run/url")
    exec curl --fail --silent --show-error --insecure --noproxy '*' "$url/v2/health/ready"
    ;;
serve) shift ;;
--version) exec ortsite --version ;;
'' | -* | *.*) ;;
*) exec ortsite "$@" ;;
esac

# With a key needed, any host name is safe. Without, a web page could point its own name here.
case "${ONNX_SERVER_ANONYMOUS:-none} $*" in
*--anonymous*) ;;
none*) set -- --allowed-hosts '*' "$@" ;;
esac

# The image has no such folder, so it is there only if it has been mounted.
if [ -w logs ]; then
    set -- --log-file logs/app.log --access-log-file logs/access.log "$@"
elif [ -e logs ]; then
    echo "ortsite: user $(id -u) may not write to $PWD/logs, so the log is here instead" >&2
fi

exec ortsite serve --bind 0.0.0.0 --http-port 80 --tcp-port 6432 "$@"
