apiVersion: apps/v1
kind: Deployment
metadata:
  name: nfd-master
  labels: {old-label: "1"}
spec:
  selector: {matchLabels: {app: nfd-master}}
  template:
    metadata: {labels: {app: nfd-master}}
    spec:
      serviceAccountName: nfd-master
      containers:
        - name: nfd-master
          image: example.test/nfd:v0.18.3
          command: [nfd-master]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: old-variable, value: "1"}
          ports: [{name: old-port, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: old-port}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nfd-worker
  labels: {old-label: "1"}
spec:
  selector: {matchLabels: {app: nfd-worker}}
  template:
    metadata: {labels: {app: nfd-worker}}
    spec:
      serviceAccountName: nfd-worker
      containers:
        - name: nfd-worker
          image: example.test/nfd:v0.18.3
          command: [nfd-worker]
          args: [-config=/old-config/nfd-worker.conf]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          volumeMounts:
            - {name: old-config, mountPath: /old-config}
            - {name: old-host, mountPath: /host-sys}
      volumes:
        - {name: old-config, configMap: {name: nfd-worker-conf}}
        - {name: old-host, hostPath: {path: /sys}}
