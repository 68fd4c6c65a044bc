# kubectl apply -f infra/kuberay/service.yaml
#
# Serves models:/quiz@champion on port 8000 of the Service `gradetune-grader-serve-svc`, from a small cluster of
# its own. It needs KubeRay 1.7 and the Secret `gradetune-servers`, with a GRADETUNE_SERVE_TOKEN; see docs/serving.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: gradetune-grader
spec:
  serveConfigV2: |
    logging_config: {enable_access_log: false}
    applications:
      - name: gradetune
        import_path: gradetune.serving.application:build
        args:
          model: models:/quiz@champion
          serve: {replicas: 2}
          cluster: {cpus_per_worker: 4}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # the replicas run on the workers
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray-head
              image: &image registry.example/gradetune:0.1.0
              securityContext: &unprivileged
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              envFrom: &secrets
                - secretRef: {name: gradetune-servers}
              resources:
                requests: &head-size {cpu: "2", memory: 6Gi}
                limits: *head-size
    workerGroupSpecs:
      - groupName: graders
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        template:
          spec:
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                securityContext: *unprivileged
                envFrom: *secrets
                # A replica holds two versions while the new one warms up.
                resources:
                  requests: &size {cpu: "4", memory: 12Gi}
                  limits: *size
