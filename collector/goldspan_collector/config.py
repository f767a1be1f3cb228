"""The tables of the configuration file that the collector reads."""

from pathlib import Path

from pydantic import Field

from goldspan_collector.feedback.export import ExportConfig
from goldspan_collector.feedback.grading import FeedbackConfig
from goldspan_collector.judging.sampling import SamplingConfig
from goldspan_collector.monitor import AlertsConfig, MonitorsConfig
from goldspan_collector.privacy.retention import RetentionConfig
from goldspan_files.config import Section
from goldspan_scorers.cases.matching import DEFAULT_THRESHOLD
from goldspan_scorers.config import ScoringConfig


class RunsConfig(Section):
    settle_seconds: float = Field(default=10, ge=0)
    orphan_seconds: float = Field(default=300, ge=0)  # One slow model call is silence too.
    conversation_quiet_seconds: float = Field(default=900, ge=0)


class CasesConfig(Section):
    path: Path | None = None
    threshold: float = Field(default=DEFAULT_THRESHOLD, ge=0, le=1)


class MetricsConfig(Section):
    window_minutes: float = Field(default=60, gt=0, le=7 * 24 * 60)
    environment: str | None = None  # By default, all environments together.


class Config(ScoringConfig):
    runs: RunsConfig = RunsConfig()
    sampling: SamplingConfig = SamplingConfig()
    cases: CasesConfig = CasesConfig()
    feedback: dict[str, FeedbackConfig] = Field(default_factory=dict)
    export: ExportConfig | None = None
    metrics: MetricsConfig = MetricsConfig()
    retention: RetentionConfig = RetentionConfig()
    monitors: MonitorsConfig = MonitorsConfig()
    alerts: AlertsConfig = AlertsConfig()
