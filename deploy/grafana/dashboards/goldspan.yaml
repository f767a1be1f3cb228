# Written by `goldspan dashboards export`, which overwrites any edits.
apiVersion: 1
providers:
- name: goldspan
  folder: goldspan
  type: file
  options:
    path: /etc/grafana/provisioning/dashboards/goldspan
