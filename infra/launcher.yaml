# ray up infra/launcher.yaml
#
# Starts Ray in containers on machines that you reach by SSH. Fill in the addresses, the user and the
# image. docs/operating.md says what each machine needs.
cluster_name: gradetune
auth_mode: token # `ray up` copies ~/.ray/auth_token to each node, and makes it first if need be

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12, 192.0.2.13]

auth:
  ssh_user: gradetune
  ssh_private_key: ~/.ssh/gradetune # is copied to the head, so use a key that opens only these nodes

docker:
  image: registry.example/gradetune:0.1.0
  container_name: gradetune
  run_options:
    - --gpus=all
    - --shm-size=64g
    - --ulimit=nofile=65536
    - --ulimit=memlock=-1
    - --env-file=$HOME/gradetune-secrets/cluster.env
    - --volume=/shared:/shared
    - --volume=$HOME/gradetune-models:/models
    # NCCL picks an interface by itself. If it picks badly, name one, and pass InfiniBand's devices:
    # - --env=NCCL_SOCKET_IFNAME=bond0 --env=GLOO_SOCKET_IFNAME=bond0 --device=/dev/infiniband

# On each machine, before its container starts. Docker would make missing folders, but root would own them.
initialization_commands:
  - mountpoint /shared && mkdir -p /shared/gradetune $HOME/gradetune-models

# `ray stop` sees only the container's processes. The dashboard is reached through `ray dashboard`'s tunnel.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --object-store-memory=16000000000 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats --object-store-memory=16000000000
