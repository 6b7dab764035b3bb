apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nfd-operator
  namespace: node-feature-discovery-operator
  labels:
    app.kubernetes.io/name: nfd-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nfd-operator
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The operator's certificate is self-signed, unless it is given one.
        insecureSkipVerify: true
