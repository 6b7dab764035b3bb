---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    nfd.kubernetes.io/digest: "78f7d4d58ddc7df0"
  labels:
    app.kubernetes.io/component: master
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-master
  namespace: discovery
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    nfd.kubernetes.io/digest: ffd10c957559db0a
  labels:
    app.kubernetes.io/component: worker
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-worker
  namespace: discovery
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    nfd.kubernetes.io/digest: "109bd1a61f558c56"
  labels:
    app.kubernetes.io/component: topology-updater
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-topology-updater
  namespace: discovery
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    nfd.kubernetes.io/digest: "767b7f3c314c18b3"
  labels:
    app.kubernetes.io/component: gc
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-gc
  namespace: discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    nfd.kubernetes.io/digest: "3b55605d805c3a24"
  labels:
    app.kubernetes.io/component: master
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:master
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - get
      - list
      - patch
  - apiGroups:
      - ""
    resources:
      - nodes/status
    verbs:
      - patch
  - apiGroups:
      - nfd.k8s-sigs.io
    resources:
      - nodefeatures
    verbs:
      - list
      - watch
  - apiGroups:
      - nfd.k8s-sigs.io
    resources:
      - nodefeaturerules
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    nfd.kubernetes.io/digest: "2a9f0df763be625f"
  labels:
    app.kubernetes.io/component: topology-updater
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:topology-updater
rules:
  - apiGroups:
      - topology.node.k8s.io
    resources:
      - noderesourcetopologies
    verbs:
      - get
      - create
      - update
      - delete
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - nodes/configz
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - nodes/proxy
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    nfd.kubernetes.io/digest: "4801c783f4d16a37"
  labels:
    app.kubernetes.io/component: gc
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:gc
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - list
      - watch
  - apiGroups:
      - nfd.k8s-sigs.io
    resources:
      - nodefeatures
    verbs:
      - list
      - delete
  - apiGroups:
      - topology.node.k8s.io
    resources:
      - noderesourcetopologies
    verbs:
      - list
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    nfd.kubernetes.io/digest: "833fda6de1b76778"
  labels:
    app.kubernetes.io/component: worker
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-operator:worker
  namespace: discovery
rules:
  - apiGroups:
      - nfd.k8s-sigs.io
    resources:
      - nodefeatures
    verbs:
      - get
      - create
      - update
      - delete
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    nfd.kubernetes.io/digest: "1e1a7f5f1e174608"
  labels:
    app.kubernetes.io/component: master
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:master
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nfd-operator:discovery:master
subjects:
  - kind: ServiceAccount
    name: nfd-master
    namespace: discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    nfd.kubernetes.io/digest: "9c958d61ce9c10cd"
  labels:
    app.kubernetes.io/component: topology-updater
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:topology-updater
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nfd-operator:discovery:topology-updater
subjects:
  - kind: ServiceAccount
    name: nfd-topology-updater
    namespace: discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    nfd.kubernetes.io/digest: "09b15dbc0c556d00"
  labels:
    app.kubernetes.io/component: gc
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:gc
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nfd-operator:discovery:gc
subjects:
  - kind: ServiceAccount
    name: nfd-gc
    namespace: discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    nfd.kubernetes.io/digest: afdda502f6b28a2a
  labels:
    app.kubernetes.io/component: worker
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-operator:worker
  namespace: discovery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nfd-operator:worker
subjects:
  - kind: ServiceAccount
    name: nfd-worker
    namespace: discovery
---
apiVersion: v1
data:
  nfd-master.conf: ""
immutable: true
kind: ConfigMap
metadata:
  annotations:
    nfd.kubernetes.io/digest: "8d284e3a75575782"
  labels:
    app.kubernetes.io/component: master
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-master-0.18-0128ba7a8dda4cc0
  namespace: discovery
---
apiVersion: v1
data:
  nfd-worker.conf: ""
immutable: true
kind: ConfigMap
metadata:
  annotations:
    nfd.kubernetes.io/digest: "74fc53951c6fce3f"
  labels:
    app.kubernetes.io/component: worker
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-worker-0.18-0128ba7a8dda4cc0
  namespace: discovery
---
apiVersion: v1
data:
  nfd-topology-updater.conf: ""
immutable: true
kind: ConfigMap
metadata:
  annotations:
    nfd.kubernetes.io/digest: ecc12ad6ee6dea5e
  labels:
    app.kubernetes.io/component: topology-updater
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-topology-updater-0.18-0128ba7a8dda4cc0
  namespace: discovery
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    nfd.kubernetes.io/digest: "26fc3ce6e50d1c13"
    nfd.kubernetes.io/version: v0.18.3
  labels:
    app.kubernetes.io/component: master
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-master
  namespace: discovery
spec:
  replicas: 1
  selector:
    matchLabels:
      app: nfd-master
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        nfd.kubernetes.io/config-hash: "0128ba7a8dda4cc0"
        nfd.kubernetes.io/template-hash: "05141c288cfc3c30"
      labels:
        app: nfd-master
        app.kubernetes.io/component: master
        app.kubernetes.io/managed-by: nfd-operator
        app.kubernetes.io/name: node-feature-discovery
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - preference:
                matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
              weight: 1
      containers:
        - args:
            - "-port=8080"
          command:
            - nfd-master
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          image: registry.k8s.io/nfd/node-feature-discovery:v0.18.3
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          name: nfd-master
          ports:
            - containerPort: 8080
              name: http
              protocol: TCP
          readinessProbe:
            failureThreshold: 10
            httpGet:
              path: /healthz
              port: http
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          startupProbe:
            failureThreshold: 300
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /etc/kubernetes/node-feature-discovery
              name: config
              readOnly: true
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: nfd-master
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
      volumes:
        - configMap:
            items:
              - key: nfd-master.conf
                path: nfd-master.conf
            name: nfd-master-0.18-0128ba7a8dda4cc0
          name: config
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    nfd.kubernetes.io/digest: "1200904b74083dc4"
    nfd.kubernetes.io/version: v0.18.3
  labels:
    app.kubernetes.io/component: gc
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-gc
  namespace: discovery
spec:
  replicas: 1
  selector:
    matchLabels:
      app: nfd-gc
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        nfd.kubernetes.io/template-hash: a5d8866614268a60
      labels:
        app: nfd-gc
        app.kubernetes.io/component: gc
        app.kubernetes.io/managed-by: nfd-operator
        app.kubernetes.io/name: node-feature-discovery
    spec:
      containers:
        - args:
            - "-port=8080"
            - "-gc-interval=1h0m0s"
          command:
            - nfd-gc
          image: registry.k8s.io/nfd/node-feature-discovery:v0.18.3
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 10
          name: nfd-gc
          ports:
            - containerPort: 8080
              name: http
              protocol: TCP
          readinessProbe:
            failureThreshold: 10
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 10m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: nfd-gc
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    nfd.kubernetes.io/digest: d1b73ffda1dd45c1
    nfd.kubernetes.io/version: v0.18.3
  labels:
    app.kubernetes.io/component: worker
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-worker
  namespace: discovery
spec:
  selector:
    matchLabels:
      app: nfd-worker
  template:
    metadata:
      annotations:
        nfd.kubernetes.io/config-hash: "0128ba7a8dda4cc0"
        nfd.kubernetes.io/template-hash: "3a1860efca60a149"
      labels:
        app: nfd-worker
        app.kubernetes.io/component: worker
        app.kubernetes.io/managed-by: nfd-operator
        app.kubernetes.io/name: node-feature-discovery
    spec:
      containers:
        - args:
            - "-port=8080"
          command:
            - nfd-worker
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          image: registry.k8s.io/nfd/node-feature-discovery:v0.18.3
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 10
          name: nfd-worker
          ports:
            - containerPort: 8080
              name: http
              protocol: TCP
          readinessProbe:
            failureThreshold: 10
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 5m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /etc/kubernetes/node-feature-discovery
              name: config
              readOnly: true
            - mountPath: /host-boot
              name: host-boot
              readOnly: true
            - mountPath: /host-etc/os-release
              name: host-os-release
              readOnly: true
            - mountPath: /host-sys
              name: host-sys
              readOnly: true
            - mountPath: /host-usr/lib
              name: host-usr-lib
              readOnly: true
            - mountPath: /host-lib
              name: host-lib
              readOnly: true
            - mountPath: /host-proc/swaps
              name: host-proc-swaps
              readOnly: true
            - mountPath: /etc/kubernetes/node-feature-discovery/features.d
              name: features-d
              readOnly: true
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: nfd-worker
      tolerations:
        - effect: NoSchedule
          operator: Exists
      volumes:
        - configMap:
            items:
              - key: nfd-worker.conf
                path: nfd-worker.conf
            name: nfd-worker-0.18-0128ba7a8dda4cc0
          name: config
        - hostPath:
            path: /boot
          name: host-boot
        - hostPath:
            path: /etc/os-release
          name: host-os-release
        - hostPath:
            path: /sys
          name: host-sys
        - hostPath:
            path: /usr/lib
          name: host-usr-lib
        - hostPath:
            path: /lib
          name: host-lib
        - hostPath:
            path: /proc/swaps
          name: host-proc-swaps
        - hostPath:
            path: /etc/kubernetes/node-feature-discovery/features.d
          name: features-d
  updateStrategy:
    type: OnDelete
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  annotations:
    nfd.kubernetes.io/digest: "5dd8495dda7f6307"
    nfd.kubernetes.io/version: v0.18.3
  labels:
    app.kubernetes.io/component: topology-updater
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-topology-updater
  namespace: discovery
spec:
  selector:
    matchLabels:
      app: nfd-topology-updater
  template:
    metadata:
      annotations:
        nfd.kubernetes.io/config-hash: "0128ba7a8dda4cc0"
        nfd.kubernetes.io/template-hash: "92f8c598ef64a59e"
      labels:
        app: nfd-topology-updater
        app.kubernetes.io/component: topology-updater
        app.kubernetes.io/managed-by: nfd-operator
        app.kubernetes.io/name: node-feature-discovery
    spec:
      containers:
        - args:
            - "-port=8080"
            - "-sleep-interval=1m0s"
            - "-podresources-socket=/host-pod-resources/kubelet.sock"
          command:
            - nfd-topology-updater
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_ADDRESS
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          image: registry.k8s.io/nfd/node-feature-discovery:v0.18.3
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            initialDelaySeconds: 10
          name: nfd-topology-updater
          ports:
            - containerPort: 8080
              name: http
              protocol: TCP
          readinessProbe:
            failureThreshold: 10
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /etc/kubernetes/node-feature-discovery
              name: config
              readOnly: true
            - mountPath: /host-sys
              name: host-sys
              readOnly: true
            - mountPath: /host-pod-resources
              name: pod-resources
              readOnly: true
            - mountPath: /host-var/lib/kubelet
              name: kubelet-state
              readOnly: true
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      serviceAccountName: nfd-topology-updater
      volumes:
        - configMap:
            items:
              - key: nfd-topology-updater.conf
                path: nfd-topology-updater.conf
            name: nfd-topology-updater-0.18-0128ba7a8dda4cc0
          name: config
        - hostPath:
            path: /sys
          name: host-sys
        - hostPath:
            path: /var/lib/kubelet/pod-resources
          name: pod-resources
        - hostPath:
            path: /var/lib/kubelet
          name: kubelet-state
  updateStrategy:
    type: OnDelete
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    nfd.kubernetes.io/digest: "621d99abd6ca98ed"
  labels:
    app.kubernetes.io/component: prune
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-prune
  namespace: discovery
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    nfd.kubernetes.io/digest: a58093879cebd545
  labels:
    app.kubernetes.io/component: prune
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:prune
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - get
      - list
      - patch
      - update
  - apiGroups:
      - ""
    resources:
      - nodes/status
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    nfd.kubernetes.io/digest: "7ba94119bd1bd840"
  labels:
    app.kubernetes.io/component: prune
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
    nfd.kubernetes.io/namespace: discovery
  name: nfd-operator:discovery:prune
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nfd-operator:discovery:prune
subjects:
  - kind: ServiceAccount
    name: nfd-prune
    namespace: discovery
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    nfd.kubernetes.io/digest: af3747da92f6b3b5
  labels:
    app.kubernetes.io/component: prune
    app.kubernetes.io/managed-by: nfd-operator
    app.kubernetes.io/name: node-feature-discovery
  name: nfd-prune
  namespace: discovery
spec:
  backoffLimit: 100
  template:
    metadata:
      labels:
        app: nfd-prune
        app.kubernetes.io/component: prune
        app.kubernetes.io/managed-by: nfd-operator
        app.kubernetes.io/name: node-feature-discovery
    spec:
      containers:
        - args:
            - "-prune"
          command:
            - nfd-master
          image: registry.k8s.io/nfd/node-feature-discovery:v0.18.3
          imagePullPolicy: IfNotPresent
          name: nfd-prune
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      restartPolicy: OnFailure
      serviceAccountName: nfd-prune
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
