# One pipeline, with its checkpoint on a volume. Build the image from the Dockerfile, and then:
#   kubectl create configmap alerts --from-file=alerts.sql
#   kubectl create secret generic alerts --from-literal=BROKERS=kafka:9092
#   kubectl apply -f kubernetes.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: alerts
spec:
  serviceName: alerts
  replicas: 1
  selector:
    matchLabels: {app: alerts}
  template:
    metadata:
      labels: {app: alerts}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4040"}
    spec:
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10000}
      containers:
        - name: millrace
          image: millrace:0.1.0
          args: [run, /etc/millrace/alerts.sql, --checkpoint, checkpoint, --http, "0.0.0.0:4040", --log-format, json]
          envFrom:
            - secretRef: {name: alerts}
          ports:
            - {name: http, containerPort: 4040}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            limits: {cpu: "2", memory: 2Gi}
          volumeMounts:
            - {name: sql, mountPath: /etc/millrace}
            - {name: state, mountPath: /var/lib/millrace}
      volumes:
        - name: sql
          configMap: {name: alerts}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
