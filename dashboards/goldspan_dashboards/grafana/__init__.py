"""The dashboards, their data source and the alert rules, in Grafana's terms."""
