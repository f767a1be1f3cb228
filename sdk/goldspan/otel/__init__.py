"""Creating spans beside the application's own OpenTelemetry set-up, and picking ours out."""
