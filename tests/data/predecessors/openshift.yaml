apiVersion: v1
kind: Namespace
metadata: {name: openshift-nfd}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: nfd, namespace: openshift-nfd}
---
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: nfd.v4, namespace: openshift-nfd}
spec: {install: {spec: {deployments: [{name: nfd-controller-manager, spec: {replicas: 1}}]}}}
---
apiVersion: nfd.openshift.io/v1
kind: NodeFeatureDiscovery
metadata: {name: nfd-instance, namespace: openshift-nfd, finalizers: [foreground-deletion]}
spec: {operand: {servicePort: 12000}}
---
apiVersion: nfd.openshift.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: from-openshift, namespace: openshift-nfd}
spec: {rules: [{name: all nodes, labels: {example.com/from-openshift: "true"}}]}
