#!/bin/sh
# Runs cmocka programs in parallel, prints the output of those that fail, and totals their test counts.
set -u

# shellcheck disable=SC2016 # the child shell expands $1
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 sh -c '"$1" >"$1.log" 2>&1; echo $? >"$1.status"' run

passed=0 failed=0 skipped=0
for program in "$@"; do
    output=$(cat "$program.log")
    status=$(cat "$program.status")
    ok=$(printf '%s\n' "$output" | grep -c '^\[       OK \]')
    run_count=$(printf '%s\n' "$output" | grep -c '^\[ RUN      \]')
    skip_count=$(printf '%s\n' "$output" | sed -n 's/^\[  SKIPPED \].* \([0-9][0-9]*\) test(s).*/\1/p' | head -n 1)
    fail_count=$((run_count - ok - ${skip_count:-0}))
    if [ "$status" -ne 0 ]; then
        printf '%s\nFAILED  %s\n' "$output" "$program"
        [ "$fail_count" -gt 0 ] || fail_count=1 # a sanitizer can fail a program after its last test
    else
        echo "ok      $program ($ok)"
    fi
    passed=$((passed + ok)) failed=$((failed + fail_count)) skipped=$((skipped + ${skip_count:-0}))
done
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" -eq 0 ]
