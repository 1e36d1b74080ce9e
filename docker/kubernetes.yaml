# Set `image`, `upstream` and `trusted_proxies`, then:
#   kubectl create secret generic penstock \
#     --from-literal=REDIS_URL=redis://redis:6379 --from-literal=ADMIN_TOKEN="$(openssl rand -hex 24)"
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
data:
  penstock.yaml: |
    upstream: http://api:3000
    trusted_proxies: [10.0.0.0/8]  # The ingress controller's pods.
    store:
      redis: ${REDIS_URL}
    admin:
      listen: 0.0.0.0:9090
      token: ${ADMIN_TOKEN}
    log:
      access: stdout
    limits:
      per-ip: {rate: 100/min}
    always: [per-ip]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: penstock}
  template:
    metadata:
      labels: {app: penstock}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would set PENSTOCK_* variables.
      terminationGracePeriodSeconds: 35  # The preStop pause, and then timeouts.drain.
      containers:
        - name: penstock
          image: penstock:latest
          imagePullPolicy: IfNotPresent
          envFrom:
            - secretRef: {name: penstock}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          lifecycle:
            # Keeps accepting until every node has heard that this pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 64Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # The whole directory: a subPath mount never sees a changed ConfigMap.
            - {name: config, mountPath: /etc/penstock, readOnly: true}
      volumes:
        - name: config
          configMap: {name: penstock}
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
spec:
  selector: {app: penstock}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: penstock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: penstock}
