# The nightly refresh as a Kubernetes CronJob. docs/deployment.md says how to build IMAGE.
# The pod is the driver, so the job's exit status is the pod's. The service account must be allowed
# to create and delete pods and config maps.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bcd-spark-refresh
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid # an object store cannot settle a race between two refreshes
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob # bad input, or held back: a retry would end the same way
            onExitCodes: { operator: In, values: [2, 3] }
      template:
        spec:
          serviceAccountName: spark
          restartPolicy: Never
          containers:
            - name: driver
              image: IMAGE
              env:
                - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
                - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
              command:
                - /opt/spark/bin/spark-submit
                - --master=k8s://https://kubernetes.default.svc
                - --conf=spark.kubernetes.container.image=IMAGE
                - --conf=spark.kubernetes.driver.pod.name=$(POD_NAME)
                - --conf=spark.driver.host=$(POD_IP)
                - --conf=spark.executor.instances=8
                - --conf=spark.executor.memoryOverhead=16g
                - /opt/jobs/refresh.py
                - --ratings=s3a://bucket/ratings
                - --store=s3a://bucket/recommendations
                - --keep=14
