#!/bin/sh
set -e
if [ "$1" = configure ]; then
	getent passwd witan >/dev/null ||
		useradd --system --user-group --home-dir /var/lib/witan --shell /usr/sbin/nologin witan
	install -d -o witan -g witan -m 0700 /var/lib/witan
	if [ -d /run/systemd/system ]; then
		systemctl daemon-reload
		systemctl try-restart witan.service
	fi
fi
