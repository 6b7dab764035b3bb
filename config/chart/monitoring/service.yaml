apiVersion: v1
kind: Service
metadata:
  name: nfd-operator-metrics
  namespace: node-feature-discovery-operator
  labels:
    app.kubernetes.io/name: nfd-operator
spec:
  selector:
    app.kubernetes.io/name: nfd-operator
  ports:
    - name: https
      port: 8443
      targetPort: metrics
