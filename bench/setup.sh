# shellcheck shell=bash
# Builds jobmeter unless JOBMETER names a binary, and installs the peers from PyPI into the directory in $1.
work_directory=$(realpath -m "${1:?the first argument must be a directory for the peers and the data}")
bench_directory=$(realpath "$(dirname "$0")")
[[ -v JOBMETER ]] || cargo build --manifest-path "$bench_directory/../Cargo.toml" --release -p jobmeter --bins --examples
if [[ ! -x $work_directory/peers/bin/psrecord ]]; then
    python3 -m venv "$work_directory/peers"
    "$work_directory/peers/bin/pip" -q install duckdb psrecord reportseff
fi
export PATH=$work_directory/peers/bin:$PATH
