#!/usr/bin/env bash
# sbatch infra/slurm.sbatch jobs/sweep_qwen3.py configs/sweep_qwen3.yaml
#
# Starts Ray on the allocation, and runs one study or sweep on it. Ten minutes before the time limit the
# trials checkpoint, and the job queues again to resume. Submit it from the checkout, with its virtual
# environment active and GRADETUNE_HOME set to a folder that all nodes share.
#
#SBATCH --job-name=gradetune
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=96
#SBATCH --mem=0
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

fail() {
    echo "error: $1" >&2
    exit 2
}
[ $# -gt 0 ] || fail "Name a job: sbatch infra/slurm.sbatch jobs/tune_lambda.py [ARGUMENT...]"
[ -n "${SLURM_JOB_ID:-}" ] || fail "Submit this script with sbatch."
[ -n "${GRADETUNE_HOME:-}" ] || fail "Set GRADETUNE_HOME to a folder that all nodes share."
command -v ray > /dev/null || fail "ray is not on PATH. Activate gradetune's virtual environment first."

# The token is made here, so it is in no file, no argument and none of Slurm's records.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export MLFLOW_DISABLE_TELEMETRY=true HF_HUB_DISABLE_TELEMETRY=1 NCCL_DEBUG=${NCCL_DEBUG:-WARN}
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp/ray-$SLURM_JOB_ID}

# Ray's head asks cloud metadata services where it runs, unless its HOME holds this file. So Ray gets a
# HOME of its own, and what the trials need from the real one is named first.
ray_home=$GRADETUNE_HOME/ray-home
mkdir -p "$ray_home"
echo '{}' > "$ray_home/ray_bootstrap_config.yaml"
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}

steps=()
trap 'kill "${steps[@]}" 2> /dev/null || true; wait' EXIT

start_ray() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        env HOME="$ray_home" ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
    steps+=($!)
}

# Slurm runs this script, and so the driver, on the head's node.
head=$SLURMD_NODENAME
port=${RAY_PORT:-6379}
start_ray "$head" --head --port="$port" --include-dashboard=false
export RAY_ADDRESS=$head:$port
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    [ "$node" = "$head" ] || start_ray "$node" --address="$RAY_ADDRESS"
done

# A study is laid out on the nodes that it finds when it starts.
timeout "${RAY_START_SECONDS:-300}" python -c '
import sys, time, ray
ray.init(logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
' "$SLURM_JOB_NUM_NODES" || fail "Not all of the $SLURM_JOB_NUM_NODES nodes joined Ray at $RAY_ADDRESS."

[ "${SLURM_RESTART_COUNT:-0}" = 0 ] || set -- "$@" --resume
python "$@" &
driver=$!
out_of_time=false
trap 'out_of_time=true; kill -TERM "$driver"' USR1

status=0
wait "$driver" || status=$?
if $out_of_time; then
    # The signal cut the first wait short. A large checkpoint may need longer than is left, and Slurm
    # requeues no job that has timed out. So the job queues again in time, and resumes from the last whole one.
    if timeout "${CHECKPOINT_SECONDS:-480}" tail --pid="$driver" --sleep-interval=0.1 --follow /dev/null; then
        status=0
        wait "$driver" || status=$?
    else
        kill -KILL "$driver"
    fi
    [ "$status" = 0 ] || scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
