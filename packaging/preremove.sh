#!/bin/sh
# /var/lib/witan is never removed, not even by a purge: it holds the key share and the audit log.
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	systemctl disable --now witan.service
fi
