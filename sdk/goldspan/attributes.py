"""Names of goldspan's own span attributes. Any language can set them."""

INTENT = "goldspan.intent"
CONFIDENCE = "goldspan.confidence"
LLM_FALLBACK = "goldspan.llm_fallback"
CACHE_HIT = "goldspan.cache_hit"
PROMPT_VERSION = "goldspan.prompt_version"
ORIGIN = "goldspan.origin"  # On a span or the resource; absent means "production".
DIMENSION_PREFIX = "goldspan.dimension."

KIND = "goldspan.kind"  # agent, tool, retriever, llm or step: set on every span of the SDK.
NAME = "goldspan.name"  # The decorated function's name, or the one given to the decorator.
ARGUMENTS = "goldspan.arguments"  # JSON object. Tools use gen_ai.tool.call.arguments instead.
RESULT = "goldspan.result"  # JSON. Tools use gen_ai.tool.call.result instead.
TRUNCATED = "goldspan.truncated"  # Names of the attributes whose content is not whole.
RUN_ID = "goldspan.run_id"  # On a sub-agent or an evaluation event: the run that it belongs to.
CANCELLED = "goldspan.cancelled"
FAILED_RESULT = "failed_result"  # The error.type of a call whose result `failed=` rejected.
TIME_TO_FIRST_TOKEN = "gen_ai.response.time_to_first_chunk"  # Seconds.
CACHE_WRITE_1H_TOKENS = "goldspan.usage.cache_write_1h.input_tokens"

# A span of this name carries one `gen_ai.evaluation.result` event and is no part of the run.
FEEDBACK_SPAN = "goldspan.feedback"

# What replay needs beyond the arguments and the result.
STREAM = "goldspan.stream"  # "sync" or "async": goldspan.result is the list of the stream's items.
EXCEPTION_TYPE = "goldspan.exception.type"  # Qualified name of what was raised, error or not.
EXCEPTION_MESSAGE = "goldspan.exception.message"
EXCEPTION_FIELDS = "goldspan.exception.fields"  # JSON object: its public text and numbers.
HTTP_STATUS = "http.response.status_code"  # Of a refused model call; goldspan.result is the body.
REPLAYED = "goldspan.replayed"  # An interceptor answered in place of the live call.

ORIGIN_PROOF = "goldspan.origin_proof"  # W3C baggage only; see origin.py.
ALLOW_SIDE_EFFECTS = "goldspan.allow_side_effects"  # W3C baggage only, beside goldspan.origin.

# On the resource of one batch: how many spans the sender has dropped since its last report.
DROPPED_SPANS = "goldspan.dropped.spans"
DROPPED_REPORT_ID = "goldspan.dropped.report_id"  # The same when the batch is sent again.
