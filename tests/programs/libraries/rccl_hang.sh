#!/bin/sh
# Hangs two ranks in the real RCCL, has them explained, and lets them finish.
# Usage: rccl_hang.sh WAVEBREAK
set -eu
wavebreak=$1
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
job=
trap '[ -z "$job" ] || kill -- "-$job"; rm -rf "$scratch"' EXIT
(cd "$here" && g++ -g -w -D__HIP_PLATFORM_AMD__ rccl_late.cpp -o "$scratch/late" -lrccl -lamdhip64)

at() { echo "rccl_late.cpp:$(grep -n "// @$1\$" "$here/rccl_late.cpp" | cut -d: -f1)."; }

# hang STEP LINE...: rank 1 is late for that step, and `explain` must come to print each line.
hang() {
    mkdir "$scratch/$1"
    cd "$scratch/$1"
    NCCL_SOCKET_IFNAME=lo setsid "$here/../jobs/launch" 2 \
        "$wavebreak" run --gpu=sim:gfx90a,gfx90a ../late . "$1" >log 2>&1 &
    job=$!
    shift
    printf '%s\n' "$@" 'Rank 1 has not come to any call of MPI, RCCL or NCCL.' >expected
    : >said
    tries=0
    while grep -vxFf said expected >missing; do
        tries=$((tries + 1))
        if [ $tries -gt 60 ]; then
            tail -n 40 log said missing
            exit 1
        fi
        sleep 3
        [ "$(grep -c waiting log)" != 2 ] || "$wavebreak" --job $job -nx -batch -ex explain >said
    done
    touch gate
    wait $job
    job=
    [ "$(grep -c 'total 6' log)" = 2 ]
}

hang init "Rank 0 is in ncclCommInitRank, called from main at $(at init)"
hang second \
    "Rank 0 is in the kernel ncclDevKernel_Generic_4, with the host in hipDeviceSynchronize, called from main at $(at synchronize)" \
    "  It is running ncclDevFunc_AllReduce_RING_LL_Sum_u32_0_0_4." \
    "  It was launched in ncclAllReduce, called from main at $(at reduce)"
