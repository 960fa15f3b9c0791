#!/bin/sh
# properties = {properties}

# A heartbeat file beside Snakemake's failure marker. sigmeta fails the job if it stops changing.
failed=$(sed -n "s/.*(touch '\(.*[.]jobfailed\)'.*/\1/p" "$0" | tail -n 1)
if [ -n "$failed" ]; then
    (while kill -0 $$ && touch "$failed.alive"; do sleep 5; done) >/dev/null 2>&1 &
    trap 'kill $!; rm -f "$failed.alive"' EXIT
    trap : TERM
fi
{exec_job}
