apiVersion: v1
kind: ServiceAccount
metadata: {name: nfd-master, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nfd-worker, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
---
apiVersion: v1
kind: Service
metadata: {name: nfd-master, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
spec:
  selector: {app: nfd-master}
  ports: [{port: 12000}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nfd-worker, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
data: {nfd-worker-conf: ""}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nfd-master, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
spec:
  selector: {matchLabels: {app: nfd-master}}
  template:
    metadata: {labels: {app: nfd-master}}
    spec:
      serviceAccountName: nfd-master
      containers:
        - name: nfd-master
          image: example.test/nfd:v0.12.1
          command: [nfd-master]
          args: [--port=12000]
          readinessProbe: {exec: {command: [old-probe, "-addr=:12000"]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nfd-worker, namespace: $NAMESPACE, ownerReferences: [$OWNER]}
spec:
  selector: {matchLabels: {app: nfd-worker}}
  template:
    metadata: {labels: {app: nfd-worker}}
    spec:
      serviceAccountName: nfd-worker
      containers:
        - name: nfd-worker
          image: example.test/nfd:v0.12.1
          command: [nfd-worker]
          args: ["--server=nfd-master:12000"]
          volumeMounts: [{name: old-config, mountPath: /etc/kubernetes/node-feature-discovery}]
      volumes: [{name: old-config, configMap: {name: nfd-worker}}]
