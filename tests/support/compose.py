"""The ClickHouse users that only the compose stack has."""

import yaml

from support import ROOT

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
COMPOSE_USERS = COMPOSE["configs"]["clickhouse-passwords"]["content"]
