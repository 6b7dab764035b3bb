apiVersion: v1
kind: ServiceAccount
metadata: {name: nfd-master, namespace: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nfd-master}
rules:
  - {apiGroups: ["", nfd.k8s-sigs.io], resources: ["*"], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nfd-master}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nfd-master}
subjects: [{kind: ServiceAccount, name: nfd-master, namespace: $NAMESPACE}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nfd-worker, namespace: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nfd-worker, namespace: $NAMESPACE}
rules:
  - {apiGroups: ["", nfd.k8s-sigs.io], resources: [pods, nodefeatures], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nfd-worker, namespace: $NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nfd-worker}
subjects: [{kind: ServiceAccount, name: nfd-worker, namespace: $NAMESPACE}]
