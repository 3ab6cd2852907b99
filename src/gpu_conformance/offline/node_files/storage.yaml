# kind insists on applying a storage manifest. This node image has no volume provisioner.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: manual
provisioner: kubernetes.io/no-provisioner
