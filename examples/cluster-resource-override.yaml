# OpenShift's resource, as its operator takes it. It becomes the override named "cluster".
apiVersion: operator.autoscaling.openshift.io/v1
kind: ClusterResourceOverride
metadata: {name: cluster}
spec:
  podResourceOverride:
    spec:
      limitCPUToMemoryPercent: 100
      cpuRequestToLimitPercent: 40
      memoryRequestToLimitPercent: 75
