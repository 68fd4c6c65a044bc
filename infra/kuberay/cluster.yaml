# kubectl apply -f infra/kuberay/volumes.yaml -f infra/kuberay/network.yaml -f infra/kuberay/cluster.yaml
#
# A head without GPUs, and up to four workers that each fill a node of 8 x A800. It needs KubeRay 1.7 and
# the Secret `gradetune-servers`; see docs/operating.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gradetune
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token # KubeRay generates it, and keeps it in a Secret with the cluster's name
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 600 # outlasts the gaps between a sweep's stages
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # drivers run here, trials do not
      object-store-memory: "2000000000"
    template:
      metadata:
        annotations: &stays
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        securityContext: &user
          runAsNonRoot: true
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray-head
            image: &image registry.example/gradetune:0.1.0
            securityContext: *unprivileged
            envFrom: &secrets
              - secretRef: {name: gradetune-servers}
            env:
              # Ray tells a driver only of the nodes that are up. Keep this equal to the workers below.
              - {name: GRADETUNE_MAX_NODES, value: '[{"number": 4, "cpus": 96, "gpus": 8}]'}
            resources:
              requests: &head-size {cpu: "8", memory: 64Gi}
              limits: *head-size
            volumeMounts: &mounts
              - {name: shared, mountPath: /shared}
              - {name: models, mountPath: /models}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - &shared {name: shared, persistentVolumeClaim: {claimName: gradetune-shared}}
          - &models {name: models, persistentVolumeClaim: {claimName: gradetune-models}}
          - {name: shm, emptyDir: {medium: Memory, sizeLimit: 4Gi}}

  workerGroupSpecs:
    - groupName: a800
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        # Little passes through the object store. The rest of /dev/shm is NCCL's.
        object-store-memory: "16000000000"
      template:
        metadata:
          annotations: *stays
        spec:
          securityContext: *user
          automountServiceAccountToken: false
          nodeSelector:
            nvidia.com/gpu.product: NVIDIA-A800-SXM4-80GB
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              securityContext: *unprivileged
              envFrom: *secrets
              env:
                # Within a node NCCL uses NVLink. Between nodes it uses this interface, unless
                # `resources` also asks for the cluster's RDMA devices. Those need locked memory, which no
                # capability gives a user other than root: set LimitMEMLOCK=infinity for the container runtime.
                - {name: NCCL_SOCKET_IFNAME, value: eth0}
                - {name: GLOO_SOCKET_IFNAME, value: eth0}
              resources:
                requests: &worker-size {cpu: "96", memory: 900Gi, nvidia.com/gpu: "8"}
                limits: *worker-size
              volumeMounts: *mounts
          volumes:
            - *shared
            - *models
            - {name: shm, emptyDir: {medium: Memory, sizeLimit: 64Gi}}
