#!/bin/sh
# Makes a certificate for localhost if the folder has none, since nginx does not start without one.
set -eu
folder=${1:-/etc/nginx/tls}

if [ ! -e "$folder/cert.pem" ]; then
    echo "There is no $folder/cert.pem, so a self-signed one is made."
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
        -keyout "$folder/key.pem" -out "$folder/cert.pem"
fi
