# Serves the certificate in the Secret nodeconfig-tls, which you provide, for the
# name nodeconfig.nodeconfig-system.svc. You also set the APIService's caBundle.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: nodeconfig-apiserver}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert-file=/etc/nodeconfig/tls/tls.crt}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-private-key-file=/etc/nodeconfig/tls/tls.key}
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: nodeconfig-apiserver, namespace: nodeconfig-system}
    spec:
      template:
        spec:
          containers:
          - name: apiserver
            volumeMounts:
            - {name: tls, mountPath: /etc/nodeconfig/tls, readOnly: true}
          volumes:
          - {name: tls, secret: {secretName: nodeconfig-tls}}
# This applies if the component monitoring is listed before this one.
- target: {kind: ServiceMonitor, name: nodeconfig}
  patch: |
    - {op: replace, path: /spec/endpoints/0/tlsConfig/ca/secret/name, value: nodeconfig-tls}
