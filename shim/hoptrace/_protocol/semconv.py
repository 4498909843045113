"""Attribute names, shared by the shim that writes them and the analysis that reads them.

Stored spans hold these strings, so none of them may change.
"""

SCOPE = "hoptrace"
# The scope of a model call that the shim saw only as an HTTP request.
REQUEST_SCOPE = "hoptrace.request"

# OpenTelemetry's conventions.
OPERATION = "gen_ai.operation.name"
WORKFLOW_NAME = "gen_ai.workflow.name"
AGENT_NAME = "gen_ai.agent.name"
AGENT_VERSION = "gen_ai.agent.version"
TOOL_NAME = "gen_ai.tool.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
SCORE_NAME = "gen_ai.evaluation.name"
SCORE_VALUE = "gen_ai.evaluation.score.value"
SCORE_EXPLANATION = "gen_ai.evaluation.explanation"
MESSAGING_SYSTEM = "messaging.system"
MESSAGING_OPERATION = "messaging.operation.type"
DESTINATION = "messaging.destination.name"
MESSAGE_ID = "messaging.message.id"
MESSAGE_SIZE = "messaging.message.body.size"
SESSION = "session.id"
USER = "user.id"
ERROR_TYPE = "error.type"

OPENINFERENCE_KIND = "openinference.span.kind"

# Captured values. Each is described by attributes that add one of the suffixes below to its name.
INPUT = "hoptrace.input"
OUTPUT = "hoptrace.output"
SIZE = ".size"
# The first 16 hex digits of the SHA-256 of the text in UTF-8. If there is no digest, the captured
# text is complete and unchanged.
DIGEST = ".digest"
# The captured text was truncated.
TRUNCATED = ".cut"
# How the value violated the agent's `accepts` or `returns` contract.
VIOLATION = ".breach"

TAG_PREFIX = "hoptrace.tag."
COST = "hoptrace.cost_usd"
# All of a response that decides its price, as JSON. `_pricing/summaries.py` has the format.
RESPONSE_SUMMARY = "hoptrace.response"
# The same, of a response that another library recorded and the shim has truncated or withheld.
QUOTED_RESPONSE = "hoptrace.quoted_response"
# On a span of `REQUEST_SCOPE`: the client that sent it, if hoptrace does not trace that client.
UNTRACED_CLIENT = "hoptrace.untraced_client"
CACHE_WRITE_1H_TOKENS = "hoptrace.usage.cache_write_1h.input_tokens"
# The thread or asyncio task that ran the span. Spans of one thread never ran concurrently.
THREAD = "hoptrace.lane"
# Marks a start record: a copy of a span that is still open. The ended span supersedes it.
STARTED = "hoptrace.started"
# The span ended early but did not fail, such as a closed generator or a cancelled task.
STOPPED = "hoptrace.stopped"
# Why it did: one of the reasons in `control_flow`.
STOP_REASON = "hoptrace.stop_reason"
# Its parent belongs to a caller that exports no spans, so that parent will never arrive.
UNSAMPLED_PARENT = "hoptrace.unsampled_parent"
# On the resource: the sampler that the user chose, if it may drop runs.
SAMPLER = "hoptrace.sampler"
# Where a spending cap refused a call: the cap, the cost so far, and the top spenders as JSON.
BUDGET_MAX = "hoptrace.budget.max_usd"
BUDGET_SPENT = "hoptrace.budget.spent_usd"
BUDGET_SPENDERS = "hoptrace.budget.spenders"
# On a method's turn: which object it was called on. It tells apart agents that share a name.
AGENT_INSTANCE = "hoptrace.agent.instance"
# On a later span of a turn that had paused to wait: the id of the turn's first span.
TURN_ID = "hoptrace.turn.id"
# On a worker's initial turn, if it did nothing but wait for messages of other runs.
TURN_IDLE = "hoptrace.turn.idle"
MESSAGE_TO = "hoptrace.message.to"
# The agent that a message is from, if other code sends it on that agent's behalf.
MESSAGE_FROM = "hoptrace.message.from"
MESSAGE_TYPE = "hoptrace.message.type"
MESSAGE_SCHEMA_VERSION = "hoptrace.message.schema_version"
MESSAGE_REPLY_TO = "hoptrace.message.reply_to"
MESSAGE_TASK_ID = "hoptrace.message.task_id"
# On a span that relays or dead-letters a message without reading it: "delivered" or "failed".
MESSAGE_STATUS = "hoptrace.message.status"
MESSAGE_REASON = "hoptrace.message.reason"
# On a receipt in a thread or task that an agent started. That helper thread may only be fetching
# the message for another agent.
MESSAGE_FETCHED_BY_HELPER = "hoptrace.message.carried"
# On an empty span under a receipt: a `hoptrace.run` has begun there, and does the message's work.
MESSAGE_TAKEN_BY_RUN = "hoptrace.message.taken_by_run"
TRANSFER_TARGET = "gen_ai.transfer.target.name"
TRANSFER_MODE = "gen_ai.transfer.mode"
# How many spans a process has had to drop so far.
DROPPED_SPANS = "hoptrace.dropped_spans"
DROPPED_CAUSE = "hoptrace.dropped_cause"
# What became of spans that an endpoint refused: "split", "quarantined", "held" or "rejected". The
# count is of requests for "split", and otherwise of spans.
DELIVERY_PROBLEM = "hoptrace.delivery.problem"
DELIVERY_COUNT = "hoptrace.delivery.count"
# On a span that only waits: what it waits for, such as "join" for `Queue.join`.
WAIT = "hoptrace.wait"
SCORE_AGENT = "hoptrace.score.agent"
# The id of the step that is scored. It may be in any trace of the score's run.
SCORE_SPAN = "hoptrace.score.span_id"
# On a span that is no score itself: the span id of a score in the same run, which it removes.
SCORE_REMOVES = "hoptrace.score.removes"
STATE_OPERATION = "hoptrace.state.operation"
STATE_NAME = "hoptrace.state.name"
STATE_KEY = "hoptrace.state.key"
# A version is the id of the span that wrote it, or "" for a key that no traced write has set.
STATE_VERSION = "hoptrace.state.version"
# On a write: the version that its turn had last seen, and the version that it overwrote.
STATE_BASED_ON = "hoptrace.state.based_on"
STATE_REPLACES = "hoptrace.state.replaces"
STATE_REJECTED = "hoptrace.state.rejected"
# On a search: the ids of the records that it returned.
STATE_IDS = "hoptrace.state.ids"

# On a link: enough to record the handoff even if the linked span is in another run, or is lost.
LINK_CHANNEL = "hoptrace.channel"
LINK_SENDER = "hoptrace.sender"
LINK_SENT_NS = "hoptrace.sent_ns"
LINK_SIZE = "hoptrace.size"
# On a link from a run to a trace that it was begun in: whether to inherit that trace's labels.
LINK_ENCLOSING = "hoptrace.enclosing.inherit"
