#!/bin/sh
# Runs tests with the oldest or the newest Python, torch and libraries. It needs micromamba.
set -euf
cd "$(dirname "$0")/.."
which=$1
shift

floors=$(sed -n '/^dependencies/,/^]/s/^ *"\([a-z-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml)
floors="$floors protobuf==4.24.4 setuptools<82"
oldest="python=3.10 pytorch=2.4.*=cpu_generic* numpy=1.24.4"
everything="--editable . accelerate build dask[distributed] jsonargparse[signatures] lightning markdown-it-py
    playwright pytorch-lightning tomli torch-tb-profiler transformers"
# These need a browser or an S3 server, which `make test` has.
tests="--numprocesses 2 --dist loadfile --ignore tests/browser --ignore tests/docs --ignore tests/remote"

case $which in
short) # It does not build the page, so it can run beside another installation.
    versions=$oldest packages=$floors
    tests="tests/test_expected.py tests/trace/test_checks.py tests/trace/test_read_ahead.py"
    tests="$tests tests/capture/test_profiler.py tests/capture/test_profiler_schedule.py"
    ;;
oldest)
    versions=$oldest packages="$floors $everything transformers==4.50.*"
    # These run FSDP2, pipeline schedules, and fixes that are written for today's torch and trainers.
    tests="$tests --ignore tests/advice/snippets"
    tests="$tests --ignore tests/ranks/test_parallel_rank.py --ignore tests/ranks/test_parallel_runs.py"
    ;;
newest)
    versions="python=3.14.*=*_cp314 pytorch=*=cpu_generic*"
    # conda's setuptools lists no files, which tests/test_install.py needs. The pin brings pip's.
    packages="$everything setuptools<82"
    ;;
esac

prefix=$PWD/.venv-$which
[ -d "$prefix" ] || micromamba create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge pip $versions
export PATH="$prefix/bin:$PATH" PYTHONPATH="$PWD" POLARS_MAX_THREADS=1 OMP_NUM_THREADS=1
python -m pip install --quiet $packages hypothesis pytest pytest-xdist
exec python -m pytest -m "not alone and not clinic" $tests "$@"
