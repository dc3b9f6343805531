# shellcheck shell=bash
# Runs named steps concurrently, and prints each step's output in one piece, with its duration.

step_pids=()

# start_step NAME COMMAND... runs in the background, with errexit in effect.
start_step() {
    (
        log=$(mktemp)
        start_seconds=$SECONDS
        # A command whose status is tested runs without errexit, so the status is taken from `wait`.
        # Background commands ignore SIGINT and SIGQUIT unless these are reset, and tests would inherit that.
        (trap - INT QUIT; "${@:2}") </dev/null &>"$log" &
        status=0
        wait $! || status=$?
        result=passed
        ((status == 0)) || result="FAILED with status $status"
        exec 9<"${BASH_SOURCE[0]}"
        flock 9
        cat "$log"
        printf '== %s: %s in %d s\n\n' "$1" "$result" $((SECONDS - start_seconds))
        rm "$log"
        exit $status
    ) &
    step_pids+=($!)
}

# Waits for all started steps, and fails if any has failed.
wait_for_steps() {
    local pid status=0
    for pid in "${step_pids[@]}"; do wait "$pid" || status=1; done
    step_pids=()
    return $status
}

# run_step NAME COMMAND... runs one step to its end.
run_step() {
    start_step "$@"
    wait_for_steps
}
