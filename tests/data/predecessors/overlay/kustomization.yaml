namespace: overlay
resources: [rbac.yaml, workloads.yaml]
configMapGenerator:
  - name: nfd-worker-conf
    literals: ["nfd-worker.conf=core: {sleepInterval: 30s}"]
