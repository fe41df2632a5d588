# loopfuse with Prometheus and Grafana. From this folder:
#
#   export LOOPFUSE_ADMIN__SECRET=$(openssl rand -hex 16) GRAFANA_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build
#
# Ports are published on loopback only.
name: loopfuse

services:
  loopfuse:
    build: ../..
    environment:
      LOOPFUSE_ADMIN__SECRET: ${LOOPFUSE_ADMIN__SECRET:?set it to the secret for the status page}
      LOOPFUSE_UPSTREAM: ${LOOPFUSE_UPSTREAM:-}
      LOOPFUSE_MODE: ${LOOPFUSE_MODE:-}
      LOOPFUSE_LOG__FORMAT: json
    ports:
      - 127.0.0.1:8484:8484
      - 127.0.0.1:9484:9484
    volumes:
      - state:/var/lib/loopfuse
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than server.drain, so that open streams can finish.
    stop_grace_period: 40s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to the password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/loops.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/loopfuse.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/loopfuse.yml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  state:
  prometheus:
  grafana:
