"""The names of span attributes: the journal's format, shared with the audit.

docs/journal.md explains each. A name that has been released keeps its meaning for good.
"""

FORMAT = 1

# Of the journal's lines, as resource attributes.
JOURNAL_HASH = "twice.journal.hash"
JOURNAL_FORMAT = "twice.journal.format"
JOURNAL_LINE = "twice.journal.line"

# Of every span.
ID = "twice.id"
PARENT = "twice.parent"
TYPE = "twice.type"
OUTCOME = "twice.outcome"
THREAD = "gen_ai.conversation.id"
NEARBY_THREADS = "twice.nearby_threads"
OPERATION = "gen_ai.operation.name"
ERROR_TYPE = "error.type"
CODE_FUNCTION = "code.function.name"
CODE_FILE = "code.file.path"
CODE_LINE = "code.line.number"

# Of invocations and executions.
NAMESPACE = "twice.namespace"

# Of invocations.
GRAPH = "gen_ai.workflow.name"
CODE_VERSION = "twice.code.version"
LANGGRAPH_VERSION = "twice.langgraph.version"
INPUT_KIND = "twice.input.kind"
INPUT_DIGEST = "twice.input.digest"
INPUT_NAMES = "twice.input.names"
INPUT_IDS = "twice.input.ids"
NOTICES = "twice.notices"
INPUT_PARTS = "twice.input.parts"
DURABILITY = "twice.durability"
CHECKPOINTER = "twice.checkpointer"
DATABASE = "twice.checkpointer.path"
DATABASE_RELATIVE = "twice.checkpointer.relative_path"
LOADED = "twice.checkpoint.loaded"
LOADED_PARENT = "twice.checkpoint.loaded_parent"
LOADED_SOURCE = "twice.checkpoint.loaded_source"
LOADED_WRITES = "twice.checkpoint.loaded_writes"
LOADED_ANSWER = "twice.checkpoint.loaded_answer"
ADDRESSED = "twice.checkpoint.addressed"
FIRST = "twice.checkpoint.first"
LAST = "twice.checkpoint.last"

# Of executions.
NODE = "twice.node"
TASK = "twice.task.id"
TASK_KIND = "twice.task.kind"
TASK_INDEX = "twice.task.index"
CHECKPOINT = "twice.checkpoint.id"
STEP = "twice.step"
ATTEMPT = "twice.attempt"
ROUTES = "twice.routes"
QUESTIONS = "twice.questions"
OTHER_THREADS = "twice.other_threads"

# Of tool calls.
TOOL = "gen_ai.tool.name"
TOOL_CALL = "gen_ai.tool.call.id"

# Of work that could not be read, beside its CHANNEL.
CLIENT = "twice.unread.client"

# Of declared effects and of requests on the wire.
KIND = "twice.effect.kind"
SUBJECT = "twice.effect.subject"
AMOUNT = "twice.effect.amount"
CURRENCY = "twice.effect.currency"
PROVIDER = "twice.provider"
PROVIDER_ID = "twice.provider.id"
KEY = "twice.key"
KEY_ORIGIN = "twice.key.origin"

# Of declared effects.
MARKED = "twice.effect.marked"

# Of calls of `Ledger.once`.
LEDGER_KEY = "twice.ledger.key"

# Of requests on the wire. A method and a status are HTTP's; other channels have a verb and a reply.
CHANNEL = "twice.request.channel"
VERB = "twice.request.verb"
REPLY = "twice.request.reply"
METHOD = "http.request.method"
HOST = "server.address"
PORT = "server.port"
PATH = "url.template"
STATUS = "http.response.status_code"
ROLE = "twice.request.role"
CONTENT = "twice.request.content"
FIELDS = "twice.request.fields"
KEYLESS = "twice.request.keyless"
IDEMPOTENT = "twice.request.idempotent"
ROW_KEY = "twice.request.row_key"
# Its value where an upsert names no columns.
UNKNOWN_KEY = "?"
RECEIPT = "twice.request.receipt"
ANSWER = "twice.request.answer"
ANSWER_DIGEST = "twice.request.answer_digest"
KEY_ACCOUNT = "twice.key.account"
KEY_CREDENTIAL = "twice.key.credential"
KEY_EXPECTED = "twice.key.expected"

# Of requests that passed through the guard.
GUARD = "twice.guard"
GUARD_CLAIM = "twice.guard.claim"

# Of SQL statements.
DATABASE_SYSTEM = "db.system.name"
# Replies: to an insert that would have skipped a row that was there, and to a write of none.
NEW_ROW, NO_ROW = "new row", "no row"

# Of model calls.
MODEL_PROVIDER = "gen_ai.provider.name"
MODEL = "gen_ai.request.model"
HOSTS_TOOLS = "twice.request.hosts_tools"
RESPONSE_MODEL = "gen_ai.response.model"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
