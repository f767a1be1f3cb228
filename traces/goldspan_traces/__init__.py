"""From OTLP to runs: decoding, one reader per dialect, and prices."""

from goldspan_traces.errors import InputError
from goldspan_traces.run import (
    Document,
    Message,
    ModelCall,
    Run,
    Step,
    ToolCall,
    ToolDefinition,
    Usage,
)

__all__ = [
    "Document",
    "InputError",
    "Message",
    "ModelCall",
    "Run",
    "Step",
    "ToolCall",
    "ToolDefinition",
    "Usage",
]
