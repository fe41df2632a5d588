apiVersion: 1

providers:
  - name: loopfuse
    type: file
    options:
      path: /etc/grafana/dashboards
